//! A response whose body is still on its way.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::RETRY_AFTER;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Proven};
use super::dial::root_cause;
use super::http2;
use crate::cluster::ApiError;
use crate::object::{MAX_BYTES, ObjectError};

pub enum Body {
    Http1(Incoming),
    Http2(h2::RecvStream),
}

impl Body {
    async fn chunk(&mut self) -> Result<Option<Bytes>, String> {
        match self {
            Self::Http2(body) => http2::chunk(body).await.map_err(|error| root_cause(&error)),
            Self::Http1(body) => {
                while let Some(frame) = body.frame().await {
                    if let Ok(data) = frame.map_err(|error| root_cause(&error))?.into_data() {
                        return Ok(Some(data));
                    }
                }
                Ok(None)
            }
        }
    }
}

pub struct Response {
    pub status: StatusCode,
    pub retry_after_seconds: Option<u64>,
    body: Body,
    /// Held until the body ends, and then returned.
    lease: Option<(Connection, Arc<Proven>)>,
}

impl Response {
    pub(super) fn new(
        response: http::Response<Body>,
        lease: Option<(Connection, Arc<Proven>)>,
    ) -> Self {
        let retry_after = response.headers().get(RETRY_AFTER);
        Self {
            status: response.status(),
            retry_after_seconds: retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
            body: response.into_body(),
            lease,
        }
    }

    /// The next part of the body. Dropping the future loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        let cut =
            |cause| ApiError::unavailable(format!("the server's answer was cut short: {cause}"));
        let chunk = self.body.chunk().await.map_err(cut)?;
        if let Some((connection, proven)) = self.lease.take_if(|_| chunk.is_none()) {
            proven.give_back(connection);
        }
        Ok(chunk)
    }

    /// Like `chunk`, for a body that must keep coming.
    pub async fn chunk_within(&mut self, patience: Duration) -> Result<Option<Bytes>, ApiError> {
        let chunk = tokio::time::timeout(patience, self.chunk()).await;
        chunk.unwrap_or_else(|_| Err(self.give_up()))
    }

    pub async fn bytes(&mut self, deadline: Instant) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        let read = async {
            while let Some(chunk) = self.chunk().await? {
                if bytes.len() + chunk.len() > MAX_BYTES {
                    return Err(ApiError::unavailable(ObjectError::TooLarge.to_string()));
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        timeout_at(deadline, read).await.unwrap_or_else(|_| Err(self.give_up()))?;
        Ok(bytes)
    }

    /// The body has gone silent. Whatever swallowed it may swallow the other connections too.
    pub fn give_up(&mut self) -> ApiError {
        if let Some((_, proven)) = self.lease.take() {
            proven.retire_all();
        }
        ApiError::unavailable("the server's answer stopped before its end")
    }
}
