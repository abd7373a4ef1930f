//! Reads requests' bodies, within a budget in bytes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use surefetch::Error;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::connections::PATIENCE;
use crate::refusal::bad_request;
use crate::stash::counted;

const LARGEST: usize = 16 << 20;
const BUDGET: usize = 96 << 20;
/// A body of up to this size never waits, and the queue's length bounds how many of those there are.
const ALWAYS_FITS: usize = 8 << 10;
const LONGEST_UPLOAD: Duration = Duration::from_secs(120);

pub(super) struct Uploads(Arc<Semaphore>);

impl Uploads {
    pub fn new() -> Uploads {
        Uploads(Arc::new(Semaphore::new(BUDGET)))
    }

    /// A body that finds no room stays in its socket until earlier ones have been sent on.
    pub async fn read(&self, body: Body) -> Result<Bytes, Error> {
        let most = body.size_hint().upper().unwrap_or(LARGEST as u64);
        if most > LARGEST as u64 {
            return Err(too_large());
        }
        if most <= ALWAYS_FITS as u64 {
            return read_in_time(body).await;
        }
        let mut room = self
            .0
            .clone()
            .acquire_many_owned(most as u32)
            .await
            .expect("it is never closed");
        let bytes = read_in_time(body).await?;
        let used = room.split(bytes.len()).ok_or_else(too_large)?;
        Ok(counted(bytes, used))
    }
}

async fn read_in_time(body: Body) -> Result<Bytes, Error> {
    let stalled = |_| bad_request("the request's body came too slowly");
    let mut bytes = BytesMut::with_capacity(body.size_hint().lower() as usize);
    let mut chunks = body.into_data_stream();
    let reading = async {
        while let Some(chunk) = timeout(PATIENCE, chunks.next()).await.map_err(stalled)? {
            let chunk = chunk.map_err(|cause| {
                bad_request("the request's body was cut short").with_source(cause)
            })?;
            if bytes.len() + chunk.len() > LARGEST {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(())
    };
    timeout(LONGEST_UPLOAD, reading).await.map_err(stalled)??;
    Ok(bytes.freeze())
}

fn too_large() -> Error {
    bad_request("the request's body is over 16 MiB")
}
