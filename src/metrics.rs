//! The process's Prometheus metrics.
//!
//! A series is labelled with a rule or with a cluster, never with both and never with an object,
//! so their number grows with rules plus clusters. Recording allocates only on a name's first use.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// The media type of what [`render`] returns.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const LATENCY_BUCKETS: [f64; 14] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 300.];

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static LATENCY: LazyLock<Histogram> = LazyLock::new(|| Histogram::new(LATENCY_BUCKETS));

/// What made a request wait.
#[derive(Debug, Clone, Copy)]
pub enum Throttle {
    /// `--object-rate`.
    Object,
    /// `--cluster-qps`.
    Cluster,
    /// The API server answered 429.
    Server,
}

/// How a rule's rollout stands.
#[derive(Clone)]
pub struct Rollout {
    /// Every state, and whether the rollout is in it.
    pub states: Vec<(&'static str, bool)>,
    /// Each stage's clusters, by how they count.
    pub clusters_by_stage: Vec<(String, Vec<(&'static str, i64)>)>,
    /// It is the reason why the rule is not Ready.
    pub is_awaited: bool,
    pub position: Position,
}

/// A rollout has moved when this changes.
#[derive(Clone, PartialEq)]
pub struct Position {
    pub id: String,
    pub stage: Option<String>,
    /// How many clusters were let in.
    pub updated: i64,
}

#[derive(Default, Clone)]
struct State {
    clusters: BTreeMap<String, ClusterSeries>,
    rules: BTreeMap<String, RuleSeries>,
    /// Indexed by [`Throttle`].
    throttled: [u64; 3],
    shard: String,
    leader: bool,
    crds_compatible: Option<bool>,
}

#[derive(Default, Clone)]
struct ClusterSeries {
    requests_by_verb: BTreeMap<&'static str, Requests>,
    ready: Option<bool>,
    paused: bool,
    /// When its token was issued and when it expires, in Unix seconds.
    token_validity: Option<(i64, i64)>,
    watch_heard: Option<Instant>,
    queue_depth: Option<usize>,
}

#[derive(Default, Clone)]
struct Requests {
    sent: u64,
    failed: u64,
}

#[derive(Default, Clone)]
struct RuleSeries {
    ready: Option<bool>,
    copies_by_state: Vec<(&'static str, u64)>,
    health: Option<[u64; 3]>,
    /// With when it last moved.
    rollout: Option<Box<(Rollout, Instant)>>,
    writes_by_action: BTreeMap<&'static str, u64>,
}

/// Counts one request to a cluster's API server.
pub fn request(cluster: &str, verb: &'static str, failed: bool) {
    update(&mut STATE.lock().clusters, cluster, |series| {
        let requests = series.requests_by_verb.entry(verb).or_default();
        requests.sent += 1;
        requests.failed += u64::from(failed);
    });
}

/// Counts one request that had to wait.
pub fn throttled(by: Throttle) {
    STATE.lock().throttled[by as usize] += 1;
}

/// Records whether a cluster is Ready, and whether it is paused.
pub fn cluster_state(cluster: &str, ready: bool, paused: bool) {
    update(&mut STATE.lock().clusters, cluster, |series| {
        (series.ready, series.paused) = (Some(ready), paused);
    });
}

/// Records when a cluster's token was issued and when it expires, if it does.
pub fn token_validity(cluster: &str, validity: Option<(i64, i64)>) {
    update(&mut STATE.lock().clusters, cluster, |series| series.token_validity = validity);
}

/// Records that a watch on a cluster was opened or delivered something.
pub fn watch_heard(cluster: &str) {
    update(&mut STATE.lock().clusters, cluster, |series| series.watch_heard = Some(Instant::now()));
}

/// Starts the age of a cluster's watches, so that it also grows if none ever opens.
pub fn watch_awaited(cluster: &str) {
    update(&mut STATE.lock().clusters, cluster, |series| {
        series.watch_heard.get_or_insert_with(Instant::now);
    });
}

/// Records that nothing watches a cluster any more, so that its silence is no fault.
pub fn watches_ended(cluster: &str) {
    if let Some(series) = STATE.lock().clusters.get_mut(cluster) {
        series.watch_heard = None;
    }
}

/// Records how many copies wait for a write to a cluster.
pub fn queue_depth(cluster: &str, depth: usize) {
    update(&mut STATE.lock().clusters, cluster, |series| series.queue_depth = Some(depth));
}

/// Drops the series of a cluster that was unregistered.
pub fn forget_cluster(cluster: &str) {
    STATE.lock().clusters.remove(cluster);
}

/// Records the time from seeing a change to having written it.
pub fn sync_latency(latency: Duration) {
    LATENCY.observe(latency.as_secs_f64());
}

/// Begins to count a rule's writes.
pub fn rule_started(rule: &str) {
    update(&mut STATE.lock().rules, rule, |_| {});
}

/// Counts one change to a copy. One that outlives its rule must not bring the series back.
pub fn write(rule: &str, action: &'static str) {
    if let Some(series) = STATE.lock().rules.get_mut(rule) {
        *series.writes_by_action.entry(action).or_default() += 1;
    }
}

/// Records whether a rule is Ready, and how many of its copies are in each state.
pub fn rule_state(rule: &str, ready: bool, copies: &[(&'static str, u64)]) {
    update(&mut STATE.lock().rules, rule, |series| {
        series.ready = Some(ready);
        copies.clone_into(&mut series.copies_by_state);
    });
}

/// Records how many objects are healthy, progressing and unhealthy, if the rule judges that.
pub fn rule_health(rule: &str, health: Option<[u64; 3]>) {
    update(&mut STATE.lock().rules, rule, |series| series.health = health);
}

/// Records how a rule's rollout stands, if it has stages.
pub fn rule_rollout(rule: &str, rollout: Option<Rollout>) {
    update(&mut STATE.lock().rules, rule, |series| {
        let before = series.rollout.take();
        series.rollout = rollout.map(|rollout| {
            let unmoved = before.filter(|before| before.0.position == rollout.position);
            Box::new((rollout, unmoved.map_or_else(Instant::now, |before| before.1)))
        });
    });
}

/// Drops the series of a rule that was deleted or moved to another shard.
pub fn forget_rule(rule: &str) {
    STATE.lock().rules.remove(rule);
}

/// Records which shard this process belongs to.
pub fn shard(name: &str) {
    name.clone_into(&mut STATE.lock().shard);
}

/// Records whether this process runs the rules.
///
/// One that stops drops what it knew of rules and clusters, which would otherwise go stale.
pub fn leader(leads: bool) {
    let mut state = STATE.lock();
    if state.leader && !leads {
        state.rules.clear();
        state.clusters.clear();
    }
    state.leader = leads;
}

/// Records whether the installed CRDs have all of our fields.
pub fn crds_compatible(compatible: bool) {
    STATE.lock().crds_compatible = Some(compatible);
}

/// Every metric, in Prometheus's text format.
pub fn render() -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("kubeferry");
    registry.register_collector(Box::new(Scrape));
    let mut body = String::new();
    text::encode_registry(&mut body, &registry)?;
    Ok(body)
}

fn update<T: Default>(by_name: &mut BTreeMap<String, T>, name: &str, change: impl FnOnce(&mut T)) {
    match by_name.get_mut(name) {
        Some(series) => change(series),
        None => change(by_name.entry(name.to_owned()).or_default()),
    }
}

#[derive(Debug)]
struct Scrape;

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        // Formatting a large fleet takes longer than a write should wait for the lock.
        let state = STATE.lock().clone();
        let mut page = Page(encoder);
        page.rules(&state.rules)?;
        page.health(&state.rules)?;
        page.rollouts(&state.rules)?;
        page.clusters(&state.clusters)?;
        page.registrations(&state.clusters)?;
        page.daemon(&state)?;
        page.process()
    }
}

type Sample<'a> = (Vec<(&'static str, &'a str)>, f64);

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn rules(&mut self, rules: &BTreeMap<String, RuleSeries>) -> fmt::Result {
        let (mut ready, mut copies, mut writes) = (vec![], vec![], vec![]);
        for (name, series) in rules {
            let rule = ("rule", name.as_str());
            ready.extend(series.ready.map(|ready| (vec![rule], ready.into())));
            copies.extend(
                series
                    .copies_by_state
                    .iter()
                    .map(|&(state, n)| (vec![rule, ("state", state)], n as f64)),
            );
            writes.extend(
                series
                    .writes_by_action
                    .iter()
                    .map(|(&verb, &n)| (vec![rule, ("action", verb)], n as f64)),
            );
        }
        self.family("rule_ready", Gauge, "Whether the rule's Ready condition is true.", ready)?;
        self.family(
            "copies",
            Gauge,
            "The rule's copies in each state; held ones wait for approval to go.",
            copies,
        )?;
        self.family("writes_total", Counter, "Changes made to the rule's copies.", writes)
    }

    fn health(&mut self, rules: &BTreeMap<String, RuleSeries>) -> fmt::Result {
        let mut objects = vec![];
        for (name, series) in rules {
            let counts = ["healthy", "progressing", "unhealthy"]
                .into_iter()
                .zip(series.health.into_iter().flatten());
            objects.extend(
                counts
                    .map(|(state, n)| (vec![("rule", name.as_str()), ("state", state)], n as f64)),
            );
        }
        let help = "The copies and named objects that the rule judges, by their health.";
        self.family("health_objects", Gauge, help, objects)
    }

    fn rollouts(&mut self, rules: &BTreeMap<String, RuleSeries>) -> fmt::Result {
        let (mut states, mut clusters, mut waits) = (vec![], vec![], vec![]);
        for (name, series) in rules {
            let Some((rollout, moved)) = series.rollout.as_deref() else { continue };
            let rule = ("rule", name.as_str());
            let sample = |&(state, holds): &(_, bool)| (vec![rule, ("state", state)], holds.into());
            states.extend(rollout.states.iter().map(sample));
            for (stage, counts) in &rollout.clusters_by_stage {
                let labels = |state| vec![rule, ("stage", stage.as_str()), ("state", state)];
                clusters.extend(counts.iter().map(|&(state, n)| (labels(state), n as f64)));
            }
            let wait = if rollout.is_awaited { moved.elapsed() } else { Duration::ZERO };
            waits.push((vec![rule], wait.as_secs_f64()));
        }
        self.family(
            "rollout_state",
            Gauge,
            "Whether the rule's rollout is in this state.",
            states,
        )?;
        let help = "The clusters of each stage, by how they do at the newest revision.";
        self.family("rollout_clusters", Gauge, help, clusters)?;
        let help = "Time since the rollout last moved, while it keeps its rule from being Ready.";
        self.family("rollout_wait_seconds", Gauge, help, waits)
    }

    fn clusters(&mut self, clusters: &BTreeMap<String, ClusterSeries>) -> fmt::Result {
        let (mut ready, mut age, mut depth, mut sent, mut failed) =
            (vec![], vec![], vec![], vec![], vec![]);
        for (name, series) in clusters {
            let cluster = ("cluster", name.as_str());
            ready.extend(series.ready.map(|ready| (vec![cluster], ready.into())));
            age.extend(
                series.watch_heard.map(|heard| (vec![cluster], heard.elapsed().as_secs_f64())),
            );
            depth.extend(series.queue_depth.map(|depth| (vec![cluster], depth as f64)));
            for (&verb, requests) in &series.requests_by_verb {
                sent.push((vec![cluster, ("verb", verb)], requests.sent as f64));
                failed.push((vec![cluster, ("verb", verb)], requests.failed as f64));
            }
        }
        self.family("cluster_ready", Gauge, "Whether the cluster is Ready.", ready)?;
        self.family(
            "watch_age_seconds",
            Gauge,
            "Time since a watch on the cluster last showed life.",
            age,
        )?;
        self.family("queue_depth", Gauge, "Copies that wait for a write to the cluster.", depth)?;
        self.family("requests_total", Counter, "Requests sent to the cluster's API server.", sent)?;
        self.family(
            "request_errors_total",
            Counter,
            "Requests to the cluster's API server that failed.",
            failed,
        )
    }

    fn registrations(&mut self, clusters: &BTreeMap<String, ClusterSeries>) -> fmt::Result {
        let (mut paused, mut expiry, mut lifetime) = (vec![], vec![], vec![]);
        for (name, series) in clusters {
            let labels = || vec![("cluster", name.as_str())];
            paused.extend(series.ready.map(|_| (labels(), series.paused.into())));
            if let Some((issued, expires)) = series.token_validity {
                expiry.push((labels(), expires as f64));
                lifetime.push((labels(), (expires - issued) as f64));
            }
        }
        self.family("cluster_paused", Gauge, "Whether the cluster is paused.", paused)?;
        let help = "When the token of a joined cluster expires.";
        self.family("token_expiry_timestamp_seconds", Gauge, help, expiry)?;
        self.family("token_lifetime_seconds", Gauge, "How long that token lasts in all.", lifetime)
    }

    fn daemon(&mut self, state: &State) -> fmt::Result {
        let limits = ["object", "cluster", "server"].into_iter().zip(state.throttled);
        let throttled =
            limits.map(|(limit, count)| (vec![("limit", limit)], count as f64)).collect();
        self.family("throttled_total", Counter, "Requests that a rate limit delayed.", throttled)?;

        let help = "Time from seeing a change to having written it to a copy.";
        LATENCY.encode(self.0.encode_descriptor(
            "sync_latency_seconds",
            help,
            None,
            MetricType::Histogram,
        )?)?;

        let leader = vec![(vec![("shard", state.shard.as_str())], state.leader.into())];
        self.family("leader", Gauge, "Whether this process runs its shard's rules.", leader)?;
        let help = "Whether the installed CRDs have all of kubeferry's fields. Nothing syncs without them.";
        self.single("crds_compatible", Gauge, help, state.crds_compatible.map(f64::from))?;
        let version = vec![(vec![("version", env!("CARGO_PKG_VERSION"))], 1.)];
        self.family("build_info", Gauge, "The running version.", version)
    }

    /// Only Linux has these files; elsewhere the metrics have no samples.
    fn process(&mut self) -> fmt::Result {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let (cpu, memory) =
            (cpu_seconds(&read("/proc/self/stat")), resident_bytes(&read("/proc/self/status")));
        self.single(
            "process_cpu_seconds_total",
            Counter,
            "CPU time that the process has used.",
            cpu,
        )?;
        self.single(
            "process_resident_memory_bytes",
            Gauge,
            "Resident memory of the process.",
            memory,
        )
    }

    fn single(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        value: Option<f64>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        value.map_or(Ok(()), |value| metric.encode_gauge(&value))
    }

    /// Counters go out as plain samples too. The encoder's own way, OpenMetrics, leaves `_total`
    /// off the HELP and TYPE lines, which parsers of the text format take for another metric.
    fn family(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        samples: Vec<Sample>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        samples
            .iter()
            .try_for_each(|(labels, value)| metric.encode_family(labels)?.encode_gauge(value))
    }
}

fn cpu_seconds(stat: &str) -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.;
    // The program's name, in brackets, may hold anything.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let (user, system): (f64, f64) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some((user + system) / TICKS_PER_SECOND)
}

fn resident_bytes(status: &str) -> Option<f64> {
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_naming(name: &str) -> Vec<String> {
        render().unwrap().lines().filter(|line| line.contains(name)).map(str::to_owned).collect()
    }

    #[test]
    fn a_cluster_has_series_until_it_is_forgotten() {
        request("metrics \"a\"\n", "get", false);
        request("metrics \"a\"\n", "get", true);
        assert_eq!(
            lines_naming("metrics \\\"a"),
            [
                r#"kubeferry_requests_total{cluster="metrics \"a\"\n",verb="get"} 2.0"#,
                r#"kubeferry_request_errors_total{cluster="metrics \"a\"\n",verb="get"} 1.0"#,
            ]
        );
        forget_cluster("metrics \"a\"\n");
        assert!(lines_naming("metrics \\\"a").is_empty());
    }

    #[test]
    fn a_cluster_that_nothing_watches_has_no_watch_age() {
        watch_heard("metrics-b");
        assert_eq!(lines_naming("metrics-b").len(), 1);
        watches_ended("metrics-b");
        assert!(lines_naming("metrics-b").is_empty());
    }

    #[test]
    fn a_rollout_has_waited_since_it_last_moved() {
        let moved_at = |updated| {
            let position = Position { id: "a".into(), stage: None, updated };
            let (states, clusters_by_stage) = Default::default();
            rule_rollout(
                "metrics-c",
                Some(Rollout { states, clusters_by_stage, is_awaited: true, position }),
            );
            let rules = &mut STATE.lock().rules;
            let moved = &mut rules.get_mut("metrics-c").unwrap().rollout.as_mut().unwrap().1;
            *moved -= Duration::from_millis(1);
            *moved
        };
        let first = moved_at(1);
        assert_eq!(moved_at(1), first - Duration::from_millis(1));
        assert!(moved_at(2) >= first);
        rule_rollout("metrics-c", None);
        assert!(lines_naming("metrics-c").is_empty());
    }

    #[test]
    fn process_figures_are_read_whatever_the_program_is_called() {
        assert_eq!(
            cpu_seconds("7 (a) b c) S 1 7 7 0 -1 4194560 90 0 0 0 250 50 0 0 20 0"),
            Some(3.)
        );
        assert_eq!(resident_bytes("VmHWM:\t 9 kB\nVmRSS:\t    2 kB\n"), Some(2048.));
        assert_eq!(cpu_seconds(""), None);
    }
}
