//! Applies each migration once. A file and its row in `lapps_migrations` commit together, under a lock that every
//! worker and node takes.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use lapps_doc::Value;
use tokio::time::{Instant, sleep};

use super::database::{Database, Transaction};
use super::error::{BAD_FILE, Error, FOREIGN_KEY, LOCKED, NO_SUCH_TABLE, TOO_MANY_CONNECTIONS};
use super::migration::{self, Migration, Script, place};
use super::statement::Statement;
use super::text::Dialect;
use crate::crew::Crew;
use crate::{sqlite, values};

const READING_TIME: Duration = Duration::from_secs(30);

/// Another's migration may take far longer than one statement.
const LOCK_PATIENCE: Duration = Duration::from_secs(600);
const LOCK_PAUSE: Duration = Duration::from_millis(25);

/// The key is "lapps" in ASCII. The SET also has the session reset afterwards, whatever the file leaves in it.
const TRY_LOCK: &str = "set transaction isolation level read committed; \
                        select where pg_catalog.pg_try_advisory_xact_lock(465490505843)";

const CREATE: &str = "create table if not exists lapps_migrations (number bigint primary key, name text not null, \
                      applied_at timestamptz not null default current_timestamp)";
const APPLIED: &str = "select number, name from lapps_migrations";
const RECORD: &str = "insert into lapps_migrations (number, name) values ($1, $2)";
const ORPHANS: &str = "select \"table\", parent from pragma_foreign_key_check limit 1";

/// Gives the names of the files that this call has applied.
pub async fn migrate(database: Database, folder: PathBuf) -> Result<Value, Error> {
    let migrations = on_disk(move || migration::list(&folder)).await?;
    // Most starts have nothing to do, and so need neither the lock nor the right to create a table.
    let applied = match database.clone().query(Statement::for_rows(APPLIED, Vec::new())).await {
        Err(error) if error.sqlstate == NO_SUCH_TABLE => Value::array(Vec::new())?,
        applied => applied?,
    };
    let mut due = Vec::new();
    for migration in migrations {
        if !is_among(&migration, &applied)? {
            due.push(migration);
        }
    }
    let mut names = Vec::new();
    for migration in due {
        if apply(&database, &migration).await? {
            tracing::info!("db:migrate has applied {}", migration.path.display());
            names.push(migration.name.as_str().into());
        }
    }
    Ok(Value::array(names)?)
}

/// Returns false if somebody else has been first.
async fn apply(database: &Database, migration: &Migration) -> Result<bool, Error> {
    let in_file = |mut error: Error| {
        error.message = format!("{}: {}", migration.path.display(), error.message);
        error
    };
    let transaction = lock(database).await.map_err(in_file)?;
    let run = |statement| transaction.clone().query(statement);
    run(Statement::plain(CREATE)).await?;
    if is_among(migration, &run(Statement::for_rows(APPLIED, Vec::new())).await?)? {
        transaction.roll_back().await;
        return Ok(false);
    }
    let dialect = if matches!(database, Database::Sqlite(_)) { Dialect::Sqlite } else { Dialect::Postgres };
    let path = migration.path.clone();
    let Script { text, statements } = on_disk(move || Script::read(&path, dialect)).await?;
    // It goes first, as the file may change the role or the search path.
    run(Statement::for_rows(RECORD, vec![migration.number.into(), migration.name.as_str().into()])).await?;
    for range in statements {
        let sql = &text[range.clone()];
        run(Statement::plain(sql)).await.map_err(|mut error| {
            let position = error.position.unwrap_or(0) as usize;
            let offset = sql.char_indices().nth(position).map_or(sql.len(), |(offset, _)| offset);
            error.message =
                format!("{}: {}", place(&migration.path, &text[..range.start + offset]), error.message);
            error
        })?;
    }
    if dialect == Dialect::Sqlite
        && let [row] = values::items(&run(Statement::for_rows(ORPHANS, Vec::new())).await.map_err(in_file)?)
    {
        let (table, parent) = (text_in(row, "table"), text_in(row, "parent"));
        let message = format!("it leaves rows of {table} that refer to no row of {parent}");
        return Err(in_file(Error::new(FOREIGN_KEY, message)));
    }
    transaction.commit().await.map_err(in_file)?;
    Ok(true)
}

async fn lock(database: &Database) -> Result<Transaction, Error> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        match try_lock(database).await {
            Ok(Some(transaction)) => return Ok(transaction),
            Err(error) if error.sqlstate != LOCKED && error.sqlstate != TOO_MANY_CONNECTIONS => {
                return Err(error);
            }
            _ => sleep(LOCK_PAUSE).await,
        }
    }
    Err(Error::new(
        LOCKED,
        format!("another migration or writer has had the lock for {} s", LOCK_PATIENCE.as_secs()),
    ))
}

async fn try_lock(database: &Database) -> Result<Option<Transaction>, Error> {
    if let Database::Sqlite(database) = database {
        // SQLite changes a table by making it anew. With foreign keys on, dropping the old one would cascade.
        let transaction = Transaction::Sqlite(sqlite::Transaction::new(database.clone(), false));
        return transaction.clone().begin().await.map(|_| Some(transaction));
    }
    let transaction = database.transaction();
    transaction.clone().begin().await?;
    if transaction.clone().query(Statement::plain(TRY_LOCK)).await? == Value::Unsigned(1) {
        return Ok(Some(transaction));
    }
    transaction.roll_back().await;
    Ok(None)
}

/// Another file under the same number would otherwise be passed over without a word.
fn is_among(migration: &Migration, applied: &Value) -> Result<bool, Error> {
    let number = Value::from(migration.number);
    let Some(row) = values::items(applied).iter().find(|row| row.get("number") == Some(&number)) else {
        return Ok(false);
    };
    match text_in(row, "name") {
        name if name == migration.name => Ok(true),
        name => {
            let path = migration.path.display();
            let message =
                format!("{path}: its number was applied as {name}; give it that name, or a new number");
            Err(Error::new(BAD_FILE, message))
        }
    }
}

fn text_in(row: &Value, column: &str) -> String {
    String::from_utf8_lossy(&row.get(column).and_then(values::scalar_text).unwrap_or_default()).into()
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, Error> {
    static CREW: LazyLock<Crew<()>> = LazyLock::new(|| Crew::new("migrations", 1, 10_000));
    CREW.run(READING_TIME, work).await.flatten().map_err(|reason| Error::new(BAD_FILE, reason))
}
