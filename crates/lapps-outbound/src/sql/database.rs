//! Either kind of database.

use std::sync::Arc;

use lapps_doc::Value;

use super::error::Error;
use super::statement::Statement;
use crate::{postgres, sqlite};

#[derive(Clone)]
pub enum Database {
    Postgres(Arc<postgres::Pipeline>),
    Sqlite(Arc<sqlite::Database>),
}

/// Dropping the last copy rolls back, and so does dropping the future of one of its statements.
#[derive(Clone)]
pub enum Transaction {
    Postgres(Arc<postgres::Transaction>),
    Sqlite(Arc<sqlite::Transaction>),
}

impl Database {
    pub async fn query(self, statement: Statement) -> Result<Value, Error> {
        match self {
            Self::Postgres(pipeline) => pipeline.query(statement).await,
            Self::Sqlite(database) => database.query(statement).await,
        }
    }

    pub fn transaction(&self) -> Transaction {
        match self {
            Self::Postgres(pipeline) => {
                Transaction::Postgres(postgres::Transaction::new(pipeline.database.clone()))
            }
            Self::Sqlite(database) => Transaction::Sqlite(sqlite::Transaction::new(database.clone(), true)),
        }
    }
}

impl Transaction {
    pub async fn begin(self) -> Result<Value, Error> {
        match self {
            Self::Postgres(it) => it.begin().await,
            Self::Sqlite(it) => it.begin().await,
        }
    }

    pub async fn query(self, statement: Statement) -> Result<Value, Error> {
        match self {
            Self::Postgres(it) => it.query(statement).await,
            Self::Sqlite(it) => it.query(statement).await,
        }
    }

    pub async fn commit(self) -> Result<Value, Error> {
        match self {
            Self::Postgres(it) => it.commit().await,
            Self::Sqlite(it) => it.commit().await,
        }
    }

    pub async fn roll_back(self) {
        match self {
            Self::Postgres(it) => it.roll_back().await,
            Self::Sqlite(it) => it.roll_back().await,
        }
    }
}
