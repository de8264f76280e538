//! The figures that a server gives its operator.

use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::*;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health)]
struct Heal;

#[test]
fn a_server_reports_its_players_ticks_bytes_loss_and_strikes() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = ::metrics::set_default_local_recorder(&recorder);
    let figure = |name: &str| -> f64 {
        let page = recorder.handle().render();
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
    };
    let (mut net, clients) =
        serve::<2>(game(|app| app.add_server_command(|_: FromClient<Heal>| {})));
    let unit = net.spawn(health(0));
    net.settle();
    assert_eq!(figure("netsync_strikes_total{offence=\"not_theirs\"}"), 0.0);
    net.on_replica(clients[0], unit, |unit| _ = unit.send_command(Heal));
    let ticks = figure("netsync_tick_seconds_count");
    for client in clients {
        net.set_link(client, Link::wan().with_loss(0.1));
    }
    net.set_frame_time(FRAME_60);
    for _ in 0..3600 {
        net.edit::<Health>(unit).hp += 1;
        net.step();
    }

    assert_eq!(figure("netsync_players"), 2.0);
    assert!((1799.0..=1801.0).contains(&(figure("netsync_tick_seconds_count") - ticks)));
    assert!(figure("netsync_tick_seconds_sum") > 0.0);
    assert!(figure("netsync_frame_seconds_sum") >= 59.9);
    let traffic = *net.server().resource::<NetTraffic>();
    for (name, total) in [("sent", traffic.sent), ("received", traffic.received)] {
        let share = figure(&format!("netsync_{name}_bytes_total")) / total.bytes as f64;
        assert!((0.97..=1.0).contains(&share), "{name}: {share}");
    }
    let loss = figure("netsync_lost_packets_total") / figure("netsync_reported_packets_total");
    assert!((0.08..0.12).contains(&loss), "{loss}");
    assert_eq!(figure("netsync_strikes_total{offence=\"not_theirs\"}"), 1.0);

    net.server().commands().disconnect();
    net.step();
    assert_eq!(figure("netsync_players"), 0.0);
}
