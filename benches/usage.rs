//! What a process and an API server have spent, by their own accounts.

use std::fs::read_to_string;
use std::thread::sleep;
use std::time::Duration;

use kubeferry_lab::{Metrics, Server, eventually};

/// A process, as /proc shows it.
#[derive(Clone, Copy)]
pub struct Usage(pub u32);

impl Usage {
    pub fn of_server(server: &Server) -> Self {
        Self(server.process_id().expect("the server runs"))
    }

    /// User and system time of all threads, in seconds.
    pub fn cpu(self) -> f64 {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = self.read("stat").expect("the process has ended");
        let (_, after_name) = stat.rsplit_once(") ").expect("stat names the program");
        let ticks = after_name.split(' ').skip(11).take(2).flat_map(str::parse::<f64>);
        ticks.sum::<f64>() / TICKS_PER_SECOND
    }

    /// Resident memory now, the program's own code included, in MB.
    pub fn memory(self) -> f64 {
        self.megabytes("VmRSS:").expect("the process has ended")
    }

    /// The most that [`Self::memory`] has been.
    pub fn peak_memory(self) -> f64 {
        self.megabytes("VmHWM:").expect("the process has ended")
    }

    /// Waits for the process to end, and gives its peak as of a few milliseconds before.
    pub fn peak_memory_at_exit(self) -> f64 {
        let peaks = std::iter::from_fn(|| self.megabytes("VmHWM:"));
        peaks.inspect(|_| sleep(Duration::from_millis(5))).last().expect("the process has ended")
    }

    /// Waits until the process uses less than a tenth of a core.
    pub fn settle(self) {
        const WINDOW: Duration = Duration::from_millis(400);
        eventually("a process comes to rest", || {
            let before = self.cpu();
            sleep(WINDOW);
            self.cpu() - before < WINDOW.as_secs_f64() / 10.0
        });
    }

    fn megabytes(self, field: &str) -> Option<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
    }

    fn read(self, file: &str) -> Option<String> {
        read_to_string(format!("/proc/{}/{file}", self.0)).ok()
    }
}

/// An API server's own counts. They include what it asks of itself.
pub struct Served(Metrics);

impl Served {
    pub fn by(server: &Server) -> Self {
        let reply = server.client().raw("GET", "/metrics", "text/plain", "");
        Self(Metrics { text: reply.expect("cannot read the server's metrics").text })
    }

    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.0.sum(name, labels).unwrap_or_default()
    }

    pub fn requests(&self, labels: &[(&str, &str)]) -> f64 {
        self.sum("apiserver_request_total", labels)
    }

    pub fn writes(&self, resource: &str) -> f64 {
        let count = |verb| self.requests(&[("resource", resource), ("verb", verb)]);
        ["APPLY", "PATCH", "POST", "PUT", "DELETE"].into_iter().map(count).sum()
    }

    pub fn config_map_lists(&self) -> f64 {
        self.requests(&[("resource", "configmaps"), ("verb", "LIST")])
    }

    pub fn config_map_watches(&self) -> f64 {
        self.watches("configmaps")
    }

    pub fn watches(&self, resource: &str) -> f64 {
        let labels = [("resource", resource), ("verb", "WATCH")];
        self.sum("apiserver_longrunning_requests", &labels)
    }
}
