//! A feed kept in memory, for small sets of objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::subscription::Subscription;
use crate::cluster::subscribers::{Event, Observer, Query};
use crate::cluster::{ApiError, Client};
use crate::object::{Key, Object};

#[derive(Clone, Default)]
pub struct MirrorState {
    /// An object keeps its `Arc` for as long as it is unchanged.
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// A whole list has been seen. A partial one changes nothing.
    pub listed: bool,
    /// Why the objects may be stale.
    pub error: Option<ApiError>,
}

pub struct Mirror {
    states: watch::Receiver<MirrorState>,
    subscription: Subscription,
}

impl Mirror {
    pub fn start(client: &Arc<Client>, query: Query) -> Self {
        Self::of_those(client, query, |_| true)
    }

    /// Keeps only the objects that are `wanted`, where no selector can tell them.
    pub fn of_those(client: &Arc<Client>, query: Query, wanted: fn(&Object) -> bool) -> Self {
        let (state, states) = watch::channel(MirrorState::default());
        let updater = Arc::new(Updater { wanted, state, listing: Mutex::default() });
        Self { states, subscription: client.subscribe(query, updater) }
    }

    /// The feed waits while this is held.
    pub fn borrow(&self) -> watch::Ref<'_, MirrorState> {
        self.states.borrow()
    }

    pub fn relist(&self) {
        self.subscription.relist();
    }

    /// Waits for a change since the last call.
    pub async fn changed(&mut self) {
        // The subscription keeps the sender alive.
        _ = self.states.changed().await;
    }
}

struct Updater {
    wanted: fn(&Object) -> bool,
    state: watch::Sender<MirrorState>,
    /// The list that is under way.
    listing: Mutex<Option<BTreeMap<Key, Arc<Object>>>>,
}

impl Updater {
    fn note(&self, key: &Key, object: Option<Arc<Object>>) {
        let Some(listing) = &mut *self.listing.lock() else { return };
        match object {
            Some(object) => listing.insert(key.clone(), object),
            None => listing.remove(key),
        };
    }
}

impl Observer for Updater {
    fn observe(&self, event: Event<'_>) {
        match event {
            Event::ListStarted(_) => *self.listing.lock() = Some(BTreeMap::new()),
            Event::Listed(object) if !(self.wanted)(object) => self.note(&object.key, None),
            Event::Listed(object) => {
                let known = self.state.borrow().objects.get(&object.key).cloned();
                let unchanged = known.filter(|known| known.json() == object.json());
                let kept = unchanged.unwrap_or_else(|| object.clone());
                self.note(&object.key, Some(kept));
            }
            Event::ListDone => {
                let objects = self.listing.lock().take().unwrap_or_default();
                self.state.send_replace(MirrorState { objects, listed: true, error: None });
            }
            Event::Changed(object) if (self.wanted)(object) => {
                self.note(&object.key, Some(object.clone()));
                self.state.send_if_modified(|state| {
                    state
                        .objects
                        .extend(state.listed.then(|| (object.key.clone(), object.clone())));
                    state.listed
                });
            }
            Event::Changed(object) | Event::Deleted(object) => {
                self.note(&object.key, None);
                self.state.send_if_modified(|state| state.objects.remove(&object.key).is_some());
            }
            Event::Broken(error) => {
                *self.listing.lock() = None;
                self.state.send_modify(|state| state.error = Some(error.clone()));
            }
            Event::Mended => self.state.send_modify(|state| state.error = None),
        }
    }
}
