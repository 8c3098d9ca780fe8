//! The task of one feed: list, watch, and recover from whatever goes wrong.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::inbox::{Inbox, Subscriber};
use super::observer::Event;
use super::query::Query;
use super::readers::Readers;
use super::recent::Recent;
use super::watch::{Change, Watch};
use crate::cluster::client::State;
use crate::cluster::{ApiError, Backoff, Client, ErrorKind, Resource};
use crate::metrics;

/// Subscribers who come within this time share one list.
const BATCH_WINDOW: Duration = Duration::from_millis(5);
/// How often to ask for a kind or a right that someone must first add.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A watch that ends sooner than this counts as a failure.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

struct Follower {
    client: Arc<Client>,
    query: Query,
    inbox: Arc<Inbox>,
    readers: Readers,
    /// The version from which the watch goes on. Without one, everyone needs a list.
    position: Option<String>,
    recent: Recent,
    /// The first list relies on the client's discovery and identity; a later one checks both.
    has_listed: bool,
    backoff: Backoff,
    /// When to try again a list that failed for some readers while the watch goes on.
    list_again_at: Option<Instant>,
}

enum Stop {
    Failed(ApiError),
    /// The query names a namespace, but the kind has none.
    ClusterScoped,
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// Returns only if the kind turns out to have no namespaces, and then gives up its subscribers.
pub async fn run(client: Arc<Client>, query: Query, inbox: Arc<Inbox>) -> Vec<Arc<Subscriber>> {
    let mut states = client.state.subscribe();
    let mut feed = Follower {
        client,
        query,
        inbox,
        readers: Readers::default(),
        position: None,
        recent: Recent::default(),
        has_listed: false,
        backoff: Backoff::up_to(LONGEST_BACKOFF),
        list_again_at: None,
    };
    loop {
        let state = states.borrow_and_update().clone();
        let work = async {
            match state {
                State::Up(_) => feed.follow_while_up().await,
                State::Down(reason) | State::Closed(reason) => feed.stay_broken(&reason).await,
                State::Connecting => std::future::pending().await,
            }
        };
        // Any change of state ends the watch, so new credentials take effect at once.
        tokio::select! {
            biased;
            _ = states.changed() => {}
            () = work => break,
        }
        feed.readers.void_list(&ApiError::unavailable("the connection changed during a list"));
        feed.backoff.reset();
    }
    feed.readers.into_subscribers()
}

impl Follower {
    /// Returns only when the subscribers belong to the cluster-wide feed.
    async fn follow_while_up(&mut self) {
        loop {
            let error = match self.follow().await {
                Ok(()) => continue,
                Err(Stop::ClusterScoped) => return,
                Err(Stop::Failed(error)) => error,
            };
            let (cluster, kind) = (self.client.name(), &self.query.kind);
            tracing::debug!(%cluster, %kind, %error, "a feed is interrupted");
            let delay = self.delay_after(&error);
            if matches!(error.kind, ErrorKind::Expired | ErrorKind::KindMissing) {
                self.position = None;
            }
            if error.kind == ErrorKind::Expired && delay < SHORTEST_WATCH {
                // Routine, and the list that follows tells the subscribers all they need.
                self.readers.void_list(&error);
                sleep(delay).await;
            } else {
                let (inbox, lacks_kind) =
                    (self.inbox.clone(), error.kind == ErrorKind::KindMissing);
                tokio::select! {
                    biased;
                    _ = tokio::time::timeout(delay, self.stay_broken(&error)) => {}
                    () = async { Box::pin(inbox.new_kind.is_due()).await }, if lacks_kind => {}
                }
            }
        }
    }

    /// Never returns; tells the error to every subscriber, present and to come.
    async fn stay_broken(&mut self, error: &ApiError) {
        loop {
            self.readers.void_list(error);
            self.readers.admit(&self.inbox);
            self.readers.broken(error);
            self.inbox.changed.notified().await;
        }
    }

    fn delay_after(&mut self, error: &ApiError) -> Duration {
        match error.kind {
            ErrorKind::KindMissing | ErrorKind::Forbidden | ErrorKind::Invalid => POLL_INTERVAL,
            _ => self.backoff.delay().max(error.retry_after.unwrap_or_default()),
        }
    }

    /// Catches up, then follows one watch to its end.
    async fn follow(&mut self) -> Result<(), Stop> {
        // Boxed, so that a feed at rest does not keep the room that a list needs.
        let (resource, watch) = Box::pin(self.open()).await?;
        let Some(mut watch) = watch else {
            self.wait_for_a_wish_to_list().await;
            return Ok(());
        };
        let opened = Instant::now();
        self.readers.mended();
        let ending = loop {
            let list_again_at = self.list_again_at;
            tokio::select! {
                biased;
                () = self.inbox.changed.notified() => {}
                () = sleep_until(list_again_at.unwrap_or(opened)), if list_again_at.is_some() => {
                    self.list_again_at = None;
                }
                received = watch.receive() => match received {
                    Ok(true) => {
                        self.client.measure(metrics::watch_heard);
                        self.deliver(&mut watch)?;
                        continue;
                    }
                    ending => break ending,
                }
            }
            // Meanwhile the watch waits unread, and its events keep their order.
            Box::pin(self.list_for_new_readers(&resource)).await?;
            watch.extend_deadline();
        };
        if ending.is_ok() && watch.is_early() && self.recent.has_changes() {
            self.position = None;
        }
        self.recent.watch_ended(Instant::now());
        if opened.elapsed() < SHORTEST_WATCH {
            ending?;
            return Err(ApiError::unavailable("the server ends every watch at once").into());
        }
        self.backoff.reset();
        match ending {
            Ok(_) => self.client.measure(metrics::watch_heard),
            // Whether anything is wrong shows when we reopen; but not in step with everyone else.
            Err(_) => sleep(self.backoff.delay()).await,
        }
        Ok(())
    }

    /// A kind that cannot be watched is known only from the lists that its subscribers ask for.
    async fn wait_for_a_wish_to_list(&mut self) {
        self.position = None;
        self.backoff.reset();
        while !self.readers.any_needs_list() {
            self.inbox.changed.notified().await;
            self.readers.admit(&self.inbox);
        }
    }

    async fn open(&mut self) -> Result<(Arc<Resource>, Option<Watch>), Stop> {
        let client = self.client.clone();
        let resource = if self.position.is_none() && self.has_listed {
            // The kind, or the whole cluster, may have been made anew. Its absences are not ours.
            client.pool().await?.identify().await?;
            client.resource_afresh(&self.query.kind).await?
        } else {
            client.resource(&self.query.kind).await?
        };
        if self.query.namespace.is_some() && !resource.namespaced {
            return Err(Stop::ClusterScoped);
        }
        if self.position.is_some() {
            // A watch from a version that a restored server has not reached would stay silent.
            self.expect_no_older(&client.current_version(&resource, &self.query).await?)?;
            self.list_for_new_readers(&resource).await?;
        } else {
            sleep(BATCH_WINDOW).await;
            self.readers.admit(&self.inbox);
            self.readers.all_need_list();
            (self.list_again_at, self.recent) = (None, Recent::default());
            self.position = Some(self.list(&resource).await?);
            self.has_listed = true;
        }
        if !resource.can_watch {
            return Ok((resource, None));
        }
        let earlier = self.recent.resume(self.revision()).map(|revision| revision.to_string());
        let position = earlier.as_deref().or(self.position.as_deref()).unwrap_or_default();
        client.measure(metrics::watch_awaited);
        let watch = Watch::open(&client, &resource, &self.query, position).await?;
        Ok((resource, Some(watch)))
    }

    /// Fails only if the watch cannot go on either.
    async fn list_for_new_readers(&mut self, resource: &Arc<Resource>) -> Result<(), ApiError> {
        self.readers.admit(&self.inbox);
        if !self.readers.any_needs_list() || self.list_again_at.is_some() {
            return Ok(());
        }
        if self.revision().is_none() {
            // Versions without an order cannot tell which events a new list already shows.
            return Err(ApiError::new(ErrorKind::Expired, "a new subscriber needs a new watch"));
        }
        sleep(BATCH_WINDOW).await;
        self.readers.admit(&self.inbox);
        match self.list(resource).await {
            Ok(_) => Ok(()),
            Err(error) if matches!(error.kind, ErrorKind::Expired | ErrorKind::KindMissing) => {
                Err(error)
            }
            Err(error) => {
                self.readers.void_list(&error);
                self.list_again_at = Some(Instant::now() + self.delay_after(&error));
                Ok(())
            }
        }
    }

    /// Lists for the readers that need it, and returns the list's version.
    async fn list(&mut self, resource: &Arc<Resource>) -> Result<String, ApiError> {
        let readers = &mut self.readers;
        readers.start_list(resource);
        let mut each = |object| readers.listed(&Arc::new(object));
        let version = self.client.list_pages(resource, &self.query, &mut each).await?;
        self.expect_no_older(&version)?;
        self.readers.finish_list(version.parse().ok());
        Ok(version)
    }

    fn deliver(&mut self, watch: &mut Watch) -> Result<(), ApiError> {
        // An event that cannot be read is lost, and only a list can make up for it.
        while let Some(change) = watch.next_change().inspect_err(|error| {
            if error.kind != ErrorKind::Throttled {
                self.position = None;
            }
        })? {
            if self.recent.is_repeat(change.version().parse().ok()) {
                continue;
            }
            // Only a CRD's schema changes, and its group has a dot.
            if let Some(before) = self.revision()
                && self.query.kind.group_kind.group().contains('.')
            {
                self.recent.note(before, matches!(change, Change::Changed(_)), Instant::now());
            }
            self.position = Some(match change {
                Change::Bookmark(version) => version,
                Change::Changed(object) => {
                    let object = Arc::new(object);
                    self.readers.watched(Event::Changed(&object), object.revision());
                    object.resource_version.clone()
                }
                Change::Deleted(object) => {
                    let object = Arc::new(object);
                    self.readers.watched(Event::Deleted(&object), object.revision());
                    object.resource_version.clone()
                }
            });
        }
        Ok(())
    }

    fn revision(&self) -> Option<u64> {
        self.position.as_deref()?.parse().ok()
    }

    fn expect_no_older(&self, server_version: &str) -> Result<(), ApiError> {
        match (server_version.parse::<u64>(), self.revision()) {
            (Ok(theirs), Some(ours)) if theirs < ours => {
                Err(ApiError::new(ErrorKind::Expired, "the server went back to an older state"))
            }
            _ => Ok(()),
        }
    }
}
