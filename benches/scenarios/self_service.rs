//! Self-service: 500 teams each share one object with 20 simulated spokes. Every cluster has 2,000
//! namespaces, four for each team, of which the team's selector picks one.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubeferry_lab::{SimulatedSpoke, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::Options;
use crate::report::Figure;
use crate::stage::{Hub, NAMESPACE, Running, rule, source};
use crate::usage::{Served, Usage};

const SPOKES: usize = 20;
const TEAMS: usize = 500;
const TIERS: [&str; 4] = ["home", "apps", "jobs", "test"];
const DELAY: Duration = Duration::from_millis(50);
const SHARED: &str = "shared";
/// A needless write would be made well within this time.
const AFTERMATH: Duration = Duration::from_secs(2);

struct Fleet {
    hub: Hub,
    spokes: Vec<SimulatedSpoke>,
}

struct Round {
    sync_seconds: f64,
    memory: f64,
    watches: f64,
    /// The seconds and the writes that each took.
    new_namespace: (f64, usize),
    new_annotation: (f64, usize),
}

fn name_of(team: usize, tier: &str) -> String {
    format!("team-{team:03}-{tier}")
}

fn namespace(name: &str, team: usize, tier: &str) -> Value {
    let labels =
        json!({"kubernetes.io/metadata.name": name, "team": team.to_string(), "tier": tier});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn shared(team: usize, selector: &str) -> Value {
    let mut object = source(SHARED, SHARED, "");
    object["metadata"]["namespace"] = name_of(team, "home").into();
    object["metadata"]["annotations"] =
        json!({"kubeferry.io/to-clusters": "*", "kubeferry.io/to-namespace-selector": selector});
    object
}

impl Fleet {
    fn start(options: &Options) -> Result<Self> {
        let hub = Hub::start(options)?;
        let spokes: Vec<_> = (0..SPOKES).map(|_| SimulatedSpoke::start(DELAY)).collect();
        hub.register(spokes.iter().enumerate().map(|(index, spoke)| {
            (format!("spoke-{index:02}"), json!({}), spoke.kubeconfig().to_string())
        }));
        let of_team = |team| TIERS.map(|tier| namespace(&name_of(team, tier), team, tier));
        let namespaces: Vec<_> = (0..TEAMS).flat_map(of_team).collect();
        for spoke in &spokes {
            namespaces.iter().for_each(|namespace| spoke.add_namespace(namespace.clone()));
        }
        hub.client().apply_all(namespaces);
        hub.client().apply_all((0..TEAMS).map(|team| shared(team, "tier=apps")));
        Usage::of_server(&hub.server).settle();
        Ok(Self { hub, spokes })
    }

    fn run_rule(&self, rule: &Value) -> Running {
        self.hub.delete_rules();
        self.spokes.iter().for_each(SimulatedSpoke::erase);
        self.hub.client().apply(rule);
        self.hub.spawn(&[])
    }

    /// Those on ConfigMaps and Namespaces, in all clusters, with the hub's own.
    fn watches(&self) -> f64 {
        sleep(AFTERMATH);
        let served = Served::by(&self.hub.server);
        let in_spokes: usize = self.spokes.iter().map(SimulatedSpoke::open_watches).sum();
        served.config_map_watches() + served.watches("namespaces") + in_spokes as f64
    }

    /// How long it takes until these spokes have a copy in a namespace, and the writes to all.
    fn measure(&self, change: impl FnOnce(), spokes: usize, namespace: &str) -> (f64, usize) {
        let writes = || self.spokes.iter().map(SimulatedSpoke::writes).sum::<usize>();
        let (start, before) = (Instant::now(), writes());
        change();
        sleep(AFTERMATH);
        let arrival = |spoke: &SimulatedSpoke| {
            eventually("the copy arrives", || spoke.holds_since(namespace, SHARED, ""))
        };
        let last = self.spokes[..spokes].iter().map(arrival).max().unwrap_or(start);
        ((last - start).as_secs_f64(), writes() - before)
    }

    /// Each round leaves one more namespace in the first spoke.
    fn round(&self, earlier: usize) -> Round {
        let mut teams = rule(SHARED, "", "", &json!({}));
        teams["spec"] = json!({
            "kinds": [{"version": "v1", "kind": "ConfigMap"}],
            "from": {"local": true},
            "to": {"clusterSelector": {}, "selfService": {"teamLabel": "team"}},
            "rules": [{}],
        });
        self.hub.client().apply(&shared(0, "tier=apps"));
        let (start, daemon) = (Instant::now(), self.run_rule(&teams));
        for spoke in &self.spokes {
            eventually("a spoke has all objects", || spoke.objects() >= TEAMS);
        }
        let sync_seconds = start.elapsed().as_secs_f64();
        daemon.wait_in_sync(SPOKES * TEAMS + earlier);
        let events = self.hub.client().within("").objects("v1/Event");
        let is_told = |event: &&Value| event["reason"] == "Shared";
        eventually_eq(
            "the teams that were told",
            || events.list().iter().filter(is_told).count(),
            TEAMS,
        );
        let watches = self.watches();

        let new = name_of(1, &format!("new-{earlier}"));
        let add = || self.spokes[0].add_namespace(namespace(&new, 1, "apps"));
        let widen = || {
            let selector = json!({"kubeferry.io/to-namespace-selector": "tier in (apps,jobs)"});
            let home = self.hub.client().within(&name_of(0, "home"));
            home.config_maps().patch(SHARED, &json!({"metadata": {"annotations": selector}}));
        };
        let new_namespace = self.measure(add, 1, &new);
        let new_annotation = self.measure(widen, SPOKES, &name_of(0, "jobs"));
        let memory = daemon.usage.peak_memory();
        Round { sync_seconds, memory, watches, new_namespace, new_annotation }
    }
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(options)?;
    fleet.hub.client().apply(&source("plain", "plain", ""));
    let daemon = fleet.run_rule(&rule("plain", NAMESPACE, "plain", &json!({})));
    daemon.wait_in_sync(SPOKES);
    let plain = fleet.watches();
    drop(daemon);

    let rounds: Vec<_> = (0..options.rounds.into()).map(|index| fleet.round(index)).collect();
    let figure = |name: &str, unit, read: &dyn Fn(&Round) -> f64| {
        Figure::of(&format!("self-service, {name}"), unit, &rounds, read)
    };
    let figures = [
        figure("start to 10,000 copies among 42,000 namespaces", "s", &|it| it.sync_seconds),
        figure("peak memory", "MB", &|it| it.memory).at_most(100.0),
        figure("watches a cluster beyond a plain rule's", "", &|it| {
            (it.watches - plain) / (SPOKES + 1) as f64
        })
        .at_most(1.0),
        figure("a new namespace has its copy", "s", &|it| it.new_namespace.0),
        figure("a changed annotation reaches all 20", "s", &|it| it.new_annotation.0),
        figure("needless writes for those two", "", &|it| {
            (it.new_namespace.1 + it.new_annotation.1) as f64 - (1 + SPOKES) as f64
        })
        .at_most(0.0),
    ];
    Ok(figures.map(Figure::simulated).into())
}
