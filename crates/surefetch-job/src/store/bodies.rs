//! Bodies and details, which are stored under their hashes so that identical ones are stored once.
//!
//! A body's hash is filed under its page's neighbourhood. In one index of all hashes, each new body would rewrite
//! another part of the file, so a long job would slow down as it grew.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use surefetch::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::db::columns;
use super::handle::Store;
use super::tables::{BodyRow, Details, DetailsRow};
use crate::error::Result;
use crate::json::to_json;

/// The fastest level that still uses entropy coding.
const ZSTD_LEVEL: i32 = 1;

/// So many pages with consecutive ids share their identical bodies.
const NEIGHBOURS: i64 = 4096;
const CHECKSUM_BYTES: usize = 16;

/// The ids of bodies, by [`BodyRow::hash`].
pub(super) type BodyIds = HashMap<Vec<u8>, i64>;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(ZSTD_LEVEL).expect("a valid level"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A page's bytes, ready to be stored.
#[derive(Clone, Debug)]
pub(crate) struct PackedBody {
    pub(super) row: BodyRow,
    pub(super) size: u64,
}

impl PackedBody {
    /// `attempt` is the one that brought the bytes.
    pub fn new(page: i64, attempt: i64, bytes: &[u8]) -> Result<PackedBody> {
        let mut compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes))?;
        compressed.shrink_to_fit();
        Ok(PackedBody {
            row: BodyRow {
                id: attempt,
                hash: filed_for(page, hash(bytes)),
                compressed,
            },
            size: bytes.len() as u64,
        })
    }

    /// Bytes that were compressed before. If they are damaged they are kept as they are, and will not unpack.
    pub(super) fn of_compressed(
        page: i64,
        attempt: i64,
        compressed: Vec<u8>,
        size: u64,
    ) -> PackedBody {
        let hash = match decompress(&compressed, size) {
            Some(bytes) => hash(&bytes),
            None => hash(&compressed),
        };
        PackedBody {
            row: BodyRow {
                id: attempt,
                hash: filed_for(page, hash),
                compressed,
            },
            size,
        }
    }
}

fn filed_for(page: i64, checksum: [u8; CHECKSUM_BYTES]) -> Vec<u8> {
    let neighbourhood = (page / NEIGHBOURS) as u32;
    [&neighbourhood.to_be_bytes()[..], &checksum].concat()
}

impl BodyRow {
    /// The same for the same bytes, whichever page has brought them.
    pub fn checksum(&self) -> Option<[u8; CHECKSUM_BYTES]> {
        self.hash.last_chunk().copied()
    }
}

/// The bytes, or `None` if they are not those that were stored.
pub(crate) fn unpack(body: &BodyRow, size: u64) -> Option<Bytes> {
    let bytes = decompress(&body.compressed, size)?;
    (Some(hash(&bytes)) == body.checksum()).then(|| bytes.into())
}

fn decompress(compressed: &[u8], size: u64) -> Option<Vec<u8>> {
    // A damaged size must not be able to ask for any amount of memory.
    if zstd::zstd_safe::get_frame_content_size(compressed).ok()? != Some(size) {
        return None;
    }
    DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor
            .decompress(compressed, size.try_into().ok()?)
            .ok()
    })
}

/// A site chooses its bytes, so the hash must be one that it cannot make collide with another page's.
fn hash(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    blake3::hash(bytes).as_bytes()[..CHECKSUM_BYTES]
        .try_into()
        .expect("BLAKE3 has 32 bytes")
}

impl Details {
    pub(super) fn to_row(&self) -> DetailsRow {
        let json = to_json(self);
        let id = i64::from_le_bytes(
            hash(json.as_bytes())[..8]
                .try_into()
                .expect("the hash has 16 bytes"),
        );
        DetailsRow { id, json }
    }
}

columns! {
    struct BodyName in "bodies" {
        hash: Vec<u8>,
        id: i64,
    }
}

impl Store {
    /// Stores the bodies that are new, and returns the id of each by its hash.
    pub(super) fn store_bodies<'a>(
        &mut self,
        bodies: impl IntoIterator<Item = &'a PackedBody>,
    ) -> Result<BodyIds> {
        // Workers that insert in one order cannot deadlock on each other's rows.
        let by_hash: BTreeMap<_, _> = bodies
            .into_iter()
            .map(|body| (body.row.hash.clone(), &body.row))
            .collect();
        self.db
            .insert(by_hash.values().copied(), "ON CONFLICT DO NOTHING")?;
        let hashes: Vec<_> = by_hash.into_keys().collect();
        let names: Vec<BodyName> = self.db.look_up("hash", &hashes)?;
        Ok(names.into_iter().map(|name| (name.hash, name.id)).collect())
    }

    pub(super) fn store_details<'a>(
        &mut self,
        details: impl IntoIterator<Item = &'a DetailsRow>,
    ) -> Result<()> {
        let by_id: BTreeMap<_, _> = details.into_iter().map(|row| (row.id, row)).collect();
        self.db
            .insert(by_id.into_values(), "ON CONFLICT DO NOTHING")
    }

    /// The bodies that are still kept, by id.
    pub fn bodies(&mut self, ids: impl IntoIterator<Item = i64>) -> Result<HashMap<i64, BodyRow>> {
        let bodies: Vec<BodyRow> = self.db.look_up("id", &distinct(ids))?;
        Ok(bodies.into_iter().map(|body| (body.id, body)).collect())
    }

    /// Those of these bodies that are still kept.
    pub fn kept_bodies(&mut self, ids: impl IntoIterator<Item = i64>) -> Result<HashSet<i64>> {
        let names: Vec<BodyName> = self.db.look_up("id", &distinct(ids))?;
        Ok(names.into_iter().map(|name| name.id).collect())
    }

    pub fn details(&mut self, ids: impl IntoIterator<Item = i64>) -> Result<HashMap<i64, Details>> {
        let mut details = HashMap::new();
        for DetailsRow { id, json } in self.db.look_up("id", &distinct(ids))? {
            details.insert(id, serde_json::from_str(&json)?);
        }
        Ok(details)
    }
}

/// Each value once and in order, which is also the fastest way through an index.
pub(super) fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// The pages of one batch are in memory together, and are unpacked on all cores.
const BATCH_BYTES: u64 = 4 << 20;
/// Large pages leave cores idle rather than pass this.
const LARGEST_BATCH_BYTES: u64 = 16 << 20;

/// Splits items into batches whose pages fit in memory, and that have one for each core.
pub(crate) fn in_batches<T>(items: Vec<T>, size_of: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for item in items {
        bytes += size_of(&item);
        batch.push(item);
        let fills_the_cores = batch.len() >= rayon::current_num_threads();
        if bytes >= LARGEST_BATCH_BYTES || (bytes >= BATCH_BYTES && fills_the_cores) {
            batches.push(std::mem::take(&mut batch));
            bytes = 0;
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}
