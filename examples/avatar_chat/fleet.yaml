# Four servers that are called "garden". First push the image, name it below, and make the key:
#   kubectl create secret generic avatar-chat --from-literal=fleet-key=$(openssl rand -hex 32)
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: avatar-chat
spec:
  replicas: 4
  template:
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          containerPort: 5000
          protocol: UDP
      health:
        initialDelaySeconds: 10
        periodSeconds: 5
        failureThreshold: 3
      counters:
        players:
          count: 0
          capacity: 64
      template:
        metadata:
          annotations:
            prometheus.io/scrape: "true"
            prometheus.io/port: "9100"
        spec:
          # The server waits up to 25 seconds for its players to leave.
          terminationGracePeriodSeconds: 30
          containers:
            - name: avatar-chat
              image: avatar-chat:0.1.0
              args: ["--server-name", "garden", "--metrics", "0.0.0.0:9100"]
              env:
                - name: FLEET_KEY
                  valueFrom:
                    secretKeyRef:
                      name: avatar-chat
                      key: fleet-key
              resources:
                requests:
                  cpu: 250m
                  memory: 128Mi
                limits:
                  memory: 256Mi
