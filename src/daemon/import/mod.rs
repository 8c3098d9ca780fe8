//! `--import`: makes and keeps a Cluster for each credential Secret that another tool wrote.

mod plan;
mod source;

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::plan::{Plan, Step};
use self::source::Source;
use super::settings::Settings;
use crate::cluster::{
    ApiError, Backoff, ErrorKind, Hub, Link, Mirror, Query, WriteOptions, cluster_kind,
};

/// A pass reads every Cluster, so changes are taken in batches.
const BETWEEN_PASSES: Duration = Duration::from_millis(200);

pub async fn run(hub: &Hub, settings: &Settings) -> Infallible {
    if settings.import.is_empty() {
        return std::future::pending().await;
    }
    let mut sources: Vec<_> =
        settings.import.iter().map(|kind| Source::watch(&hub.link, *kind, settings)).collect();
    let mut clusters = Mirror::start(&hub.link, Query::all(cluster_kind()));
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut warned = Vec::new();
    loop {
        let findings: Vec<_> = sources.iter().map(Source::findings).collect();
        let stored = clusters.borrow().clone();
        let is_known = stored.listed && stored.error.is_none();
        let Plan { steps, mut warnings } =
            if is_known { plan::plan(&findings, stored.objects.values()) } else { Plan::default() };
        let mut must_retry = false;
        for step in steps {
            match take(&hub.link, &step).await {
                // The watch brings whatever got in the way.
                Ok(()) | Err(ApiError { kind: ErrorKind::Conflict | ErrorKind::NotFound, .. }) => {}
                Err(error) => {
                    must_retry = true;
                    let (name, remedy) = (step.key(), error.remedy());
                    warnings.push(format!("cannot write the Cluster {name}: {error}; {remedy}"));
                }
            }
        }
        for warning in warnings.iter().filter(|warning| !warned.contains(*warning)) {
            warn!("import: {warning}");
        }
        warned = warnings;

        sleep(BETWEEN_PASSES).await;
        let changed = async {
            tokio::select! {
                _ = select_all(sources.iter_mut().map(|source| Box::pin(source.changed()))) => {}
                () = clusters.changed() => {}
            }
        };
        if must_retry {
            _ = timeout(backoff.delay(), changed).await;
        } else {
            backoff.reset();
            changed.await;
        }
    }
}

async fn take(hub: &Link, step: &Step) -> Result<(), ApiError> {
    let (resource, options) = (hub.resource(&cluster_kind()).await?, WriteOptions::default());
    match step {
        Step::Apply { key, body } => {
            hub.apply(&resource, key, body, options).await?;
            info!(cluster = %key, "imported the cluster");
        }
        Step::Delete(cluster) => {
            let (key, version) = (&cluster.key, &cluster.resource_version);
            hub.delete(&resource, key, &cluster.uid, version, options).await?;
            info!(cluster = %key, "deleted the Cluster, because no Secret stands for it any more");
        }
    }
    Ok(())
}
