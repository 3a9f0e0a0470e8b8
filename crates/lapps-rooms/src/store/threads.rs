//! The store of a process without a broker: SQLite on threads of its own.
//!
//! It is in memory until a durable kind of room is declared, and from then on in the data folder.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, iter, thread};

use parking_lot::Mutex;
use tracing::info;

use super::operation::{Done, Operation, Recipient, Store, StoreError};
use super::sqlite::{Database, OpenError};

pub const DATABASE_FILE: &str = "rooms.sqlite";
const LOCK_FILE: &str = "lock";

pub struct LocalStore {
    application: String,
    threads: Mutex<Threads>,
}

#[derive(Default)]
struct Threads {
    writer: Option<Sender<Order>>,
    /// For a database in a file.
    reader: Option<Sender<Order>>,
    /// The data folder is this process's for as long as it is open.
    _lock: Option<File>,
}

enum Order {
    Run(Vec<Operation>, Arc<dyn Recipient>),
    /// With who hears of the outcome.
    MoveTo(Box<Database>, Sender<rusqlite::Result<()>>),
}

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error(
        "another process is using the data folder {0}\n\
         help: stop it, or give this one another --data; several nodes share rooms through --broker"
    )]
    Taken(PathBuf),
    #[error("cannot use the data folder {0}: {1}\nhelp: give --data a folder that the server may write to")]
    Unusable(PathBuf, io::Error),
    #[error("cannot open {0}: {1}")]
    Database(PathBuf, OpenError),
}

impl LocalStore {
    pub fn new(application: &str) -> Self {
        Self { application: application.into(), threads: Mutex::default() }
    }

    fn move_to(&self, threads: &mut Threads, folder: &Path) -> Result<(), FolderError> {
        let (lock, file) = (lock(folder)?, folder.join(DATABASE_FILE));
        let refusal = |error| FolderError::Database(file.clone(), error);
        let unusable = |error| FolderError::Unusable(folder.into(), error);
        let database = Database::open(&file).map_err(refusal)?;
        let reader =
            spawn("rooms reader", Database::open_reader(&file).map_err(refusal)?).map_err(unusable)?;
        match &threads.writer {
            None => threads.writer = Some(spawn("rooms", database).map_err(unusable)?),
            Some(writer) => {
                let (tell, outcome) = mpsc::channel();
                let _ = writer.send(Order::MoveTo(Box::new(database), tell));
                outcome.recv().unwrap_or(Ok(())).map_err(|error| refusal(error.into()))?;
            }
        }
        (threads.reader, threads._lock) = (Some(reader), Some(lock));
        info!("`{}` keeps its durable rooms in {}", self.application, file.display());
        Ok(())
    }
}

impl Store for LocalStore {
    fn submit(&self, mut operations: Vec<Operation>, recipient: Arc<dyn Recipient>) {
        let threads = self.threads.lock();
        if let Some(reader) = &threads.reader {
            let reads = Vec::from_iter(operations.extract_if(.., |it| matches!(it, Operation::Read(_))));
            if !reads.is_empty() {
                let _ = reader.send(Order::Run(reads, recipient.clone()));
            }
        }
        match &threads.writer {
            Some(_) if operations.is_empty() => {}
            Some(writer) => _ = writer.send(Order::Run(operations, recipient)),
            None => {
                let error =
                    StoreError { reason: "no room has been declared".into(), may_have_written: false };
                let done =
                    operations.into_iter().map(|operation| Done { operation, result: Err(error.clone()) });
                recipient.take_all(done.collect());
            }
        }
    }

    fn prepare(&self, folder: Option<&Path>, is_durable: bool) -> Result<(), String> {
        let mut threads = self.threads.lock();
        match folder.filter(|_| is_durable) {
            Some(folder) if threads.reader.is_none() => {
                self.move_to(&mut threads, folder).map_err(|error| error.to_string())
            }
            None if threads.writer.is_none() => {
                let database = Database::in_memory().map_err(|error| error.to_string())?;
                threads.writer = Some(spawn("rooms", database).map_err(|error| error.to_string())?);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn has_buckets(&self) -> bool {
        false
    }
}

/// Whether this is the database of some data folder, or one of its journals.
pub fn is_data_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DATABASE_FILE.as_bytes()))
        && path.with_file_name(LOCK_FILE).exists()
}

/// Makes the folder if need be, for the server's user alone.
pub fn lock(folder: &Path) -> Result<File, FolderError> {
    let unusable = |error| FolderError::Unusable(folder.into(), error);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    let file = File::options().create(true).append(true).open(folder.join(LOCK_FILE)).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FolderError::Taken(folder.into())),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

fn spawn(name: &str, database: Database) -> io::Result<Sender<Order>> {
    let (sender, orders) = mpsc::channel();
    thread::Builder::new().name(name.into()).spawn(move || serve(database, &orders))?;
    Ok(sender)
}

/// All that has come during one transaction goes into the next.
fn serve(mut database: Database, orders: &Receiver<Order>) {
    for first in orders {
        let mut batches = Vec::new();
        for order in iter::once(first).chain(orders.try_iter()) {
            match order {
                Order::Run(operations, recipient) => batches.push((operations, recipient)),
                Order::MoveTo(mut file, tell) => {
                    _ = tell.send(file.adopt(&database).map(|()| database = *file));
                }
            }
        }
        let mut results = database.run(&Vec::from_iter(batches.iter().flat_map(|it| &it.0))).into_iter();
        for (operations, recipient) in batches {
            let done = operations.into_iter().zip(&mut results);
            recipient.take_all(done.map(|(operation, result)| Done { operation, result }).collect());
        }
    }
}
