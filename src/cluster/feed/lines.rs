//! Cuts a watch's stream into lines.

use crate::cluster::ApiError;
use crate::object::{MAX_BYTES, ObjectError};

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// Up to here there is no line break after `start`.
    searched: usize,
}

impl Lines {
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), ApiError> {
        if self.searched - self.start > MAX_BYTES {
            return Err(ApiError::unavailable(ObjectError::TooLarge.to_string()));
        }
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    /// The next whole line that is not blank.
    pub fn next_line(&mut self) -> Option<&[u8]> {
        while let Some(length) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self.start..self.searched + length;
            (self.start, self.searched) = (line.end + 1, line.end + 1);
            if !self.buffer[line.clone()].trim_ascii().is_empty() {
                return Some(&self.buffer[line]);
            }
        }
        if self.start > 0 {
            // A new buffer, so that a watch at rest does not keep the room of its largest object.
            self.buffer = self.buffer[self.start..].to_vec();
        }
        (self.start, self.searched) = (0, self.buffer.len());
        None
    }
}
