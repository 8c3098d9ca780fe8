//! Finds the frozen objects that a rule's selectors leave out. Their copies stay, so a source that a
//! narrowed list lacks is not yet known to be absent.

use std::sync::Arc;

use futures_util::future::select_all;

use crate::cluster::{Client, Mirror, Query};
use crate::object::Object;
use crate::plan::source::is_frozen;
use crate::sync::health::Health;
use crate::sync::index::{FrozenSources, SourceTable};
use crate::sync::signals::Signals;

/// Asks for nothing until a verdict needs it, and from then on follows the objects' metadata.
pub async fn follow(table: &SourceTable, client: &Arc<Client>, signals: &Signals) {
    table.frozen_asked.notified().await;
    Box::pin(publish_changes(table, client, signals)).await;
}

async fn publish_changes(table: &SourceTable, client: &Arc<Client>, signals: &Signals) {
    let start = |namespace| {
        let query = Query { namespace, ..Query::metadata(table.rule.kind.clone()) };
        Mirror::of_those(client, query, |object: &Object| is_frozen(object) && !object.terminating)
    };
    let mut mirrors: Vec<Mirror> = table.namespaces().into_iter().map(start).collect();
    loop {
        let mut frozen = FrozenSources { health: Health::Live, ..FrozenSources::default() };
        for state in mirrors.iter().map(Mirror::borrow) {
            let health = match &state.error {
                Some(error) => Health::Broken(Box::new(error.clone())),
                None if state.listed => Health::Live,
                None => Health::Listing,
            };
            frozen.health = Health::worst([&frozen.health, &health]);
            frozen.keys.extend(state.objects.keys().cloned());
        }
        table.published.lock().set_frozen(frozen);
        signals.wake.notify_one();
        let changes = select_all(mirrors.iter_mut().map(|mirror| Box::pin(mirror.changed())));
        let is_asked = tokio::select! {
            _ = changes => false,
            () = table.frozen_asked.notified() => true,
        };
        if is_asked {
            mirrors.iter().for_each(Mirror::relist);
        }
    }
}
