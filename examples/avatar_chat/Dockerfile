# The dedicated server. Build it from the root of the repository:
#   docker build -f examples/avatar_chat/Dockerfile -t avatar-chat:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p avatar_chat --no-default-features

FROM debian:bookworm-slim
COPY --from=build /source/target/release/avatar_chat /usr/local/bin/
USER 65534
EXPOSE 5000/udp
# With no shell around it, the server gets SIGTERM itself.
ENTRYPOINT ["avatar_chat", "server", "--bind", "0.0.0.0", "--port", "5000"]
