//! Opening a job, which brings it to the current format.

use std::path::Path;
use std::time::Duration;

use super::address::{Address, is_job_name};
use super::db::{Access, Db, Driver, Sqlite};
use super::handle::Store;
use super::migrate::{self, FORMAT};
use crate::error::{Error, Result};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const SHORTEST_LEASE: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

impl Store {
    pub fn open(address: &Address, access: Access, lease: Option<Duration>) -> Result<Store> {
        let lease = lease.unwrap_or(DEFAULT_LEASE);
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease) {
            return Err(Error::BadLease);
        }
        let driver = match address {
            Address::File(path) => open_file(path, access)?,
            Address::Postgres { name, .. } if !is_job_name(name) => return Err(Error::BadAddress),
            #[cfg(feature = "postgres")]
            Address::Postgres { url, name } => {
                Box::new(super::db::Postgres::open(url, name, access, lease)?)
            }
            #[cfg(not(feature = "postgres"))]
            Address::Postgres { .. } => return Err(Error::NoPostgres),
        };
        let mut store = Store {
            db: Db(driver),
            lease,
            worker: 0,
            lessons_edition: 0,
        };
        if store.db.version()? != FORMAT {
            store.transaction(migrate::bring_up_to_date)?;
        }
        if access != Access::Read {
            store.db.start_writing()?;
        }
        Ok(store)
    }
}

fn open_file(path: &Path, access: Access) -> Result<Box<dyn Driver>> {
    if access == Access::Create && !path.is_file() {
        Sqlite::create(path, |sqlite| {
            let mut store = Store {
                db: Db(Box::new(sqlite)),
                lease: DEFAULT_LEASE,
                worker: 0,
                lessons_edition: 0,
            };
            store.transaction(migrate::bring_up_to_date)
        })?;
    }
    let mut sqlite = Sqlite::open(path)?;
    let version = sqlite.version()?;
    if version > FORMAT {
        return Err(Error::NewerFormat(version));
    }
    // Reading never changes a file, so an older format is read through a copy that is migrated.
    if version < FORMAT && access == Access::Read {
        return Ok(Box::new(sqlite.scratch_copy()?));
    }
    sqlite.set_up(access)?;
    Ok(Box::new(sqlite))
}
