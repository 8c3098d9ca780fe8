//! A running `kubeferry run`.

use std::ops::Deref;
use std::process::Command;

use anyhow::Result;

use crate::http::{Reply, Transport};
use crate::port::Port;
use crate::process::Process;
use crate::wait::eventually;

/// The daemon's process. It is killed on drop, and shows the end of its log if a panic drops it.
pub struct Daemon {
    process: Process,
    metrics_port: Port,
    health_port: Port,
    transport: Transport,
}

impl Daemon {
    /// Starts a [`command`](crate::command), with free ports for metrics and health unless its
    /// flags name others. It does not wait.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (metrics_port, health_port) = (Port::reserve(), Port::reserve());
        command.env("KUBEFERRY_METRICS_ADDR", metrics_port.address().to_string());
        command.env("KUBEFERRY_HEALTH_ADDR", health_port.address().to_string());
        Self {
            process: Process::spawn(command),
            metrics_port,
            health_port,
            transport: Transport::new(""),
        }
    }

    /// Waits until `/readyz` answers 200.
    #[track_caller]
    pub fn wait_ready(&self) {
        let ready =
            eventually("the daemon is ready", || match (self.status(), self.health("/readyz")) {
                (Some(status), _) => Ok(Err(status)),
                (None, Ok(Reply { code: 200, .. })) => Ok(Ok(())),
                (None, other) => Err(format!("{other:?}")),
            });
        ready.expect("the daemon ended before it was ready");
    }

    /// Waits until the log holds this text.
    #[track_caller]
    pub fn wait_log(&self, text: &str) {
        eventually(&format!("the daemon logs {text:?}"), || self.log().contains(text));
    }

    /// A GET on the health port.
    pub fn health(&self, path: &str) -> Result<Reply> {
        self.transport.get(&format!("http://{}{path}", self.health_port.address()))
    }

    /// Reads `/metrics`.
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let url = format!("http://{}/metrics", self.metrics_port.address());
        let reply = self.transport.get(&url).expect("cannot read the metrics");
        assert_eq!(reply.code, 200, "{}", reply.text);
        Metrics { text: reply.text }
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.status().map_or_else(|| "running".into(), |status| status.to_string());
            eprintln!(
                "--- end of the log of daemon {} ({state}) ---\n{}",
                self.id(),
                self.log_tail()
            );
        }
    }
}

/// One scrape.
#[derive(Debug, Clone)]
pub struct Metrics {
    /// As served.
    pub text: String,
}

impl Metrics {
    /// The sum of the series with this name and at least these labels; `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let own_labels = series
                .strip_prefix(name)
                .filter(|rest| rest.is_empty() || rest.starts_with('{'))?;
            let own_labels = own_labels.replacen('{', ",", 1);
            let has =
                |(key, value): &(&str, &str)| own_labels.contains(&format!(",{key}=\"{value}\""));
            labels.iter().all(has).then(|| value.parse::<f64>().ok())?
        };
        self.text.lines().filter_map(value).reduce(|sum, value| sum + value)
    }
}
