//! The life of the process, from its first connection to a clean stop.

use super::http::{self, Readiness};
use super::settings::Settings;

/// Runs the daemon until it is told to stop.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let _servers = http::serve(&settings, &Readiness::starting()).await?;
    Ok(tokio::signal::ctrl_c().await?)
}
