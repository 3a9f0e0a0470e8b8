//! A bounded set of connections, each lent to one caller at a time.
//!
//! Invariant: an idle connection has nothing left of its last user, however that ended. A future may be dropped at any
//! await.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lapps_doc::Value;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::gate::{Gate, Refusal, Turn, Waiter};
use crate::stream::{self, Stream};
use crate::{side, values};

const SIZE: usize = 16;
const SIZE_MAX: usize = 10_000;
const SEARCHED_MAX: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
const RECOVERY_TIME: Duration = Duration::from_secs(5);

pub trait Pooled: Sized + Send + 'static {
    /// Whether the next user may have it as it is.
    fn is_clean(&self) -> bool;

    fn stream(&mut self) -> &mut Stream;

    /// Makes it clean, or closes it.
    fn recover(self) -> impl Future<Output = Option<Self>> + Send;
}

pub struct Pool<C> {
    gate: Gate,
    /// The most recent comes last.
    idle: Mutex<Vec<(C, Instant)>>,
}

/// The right to have a connection.
pub struct Place<C> {
    pool: Arc<Pool<C>>,
    _turn: Turn,
}

/// Dropping it gives the connection back.
pub struct Lease<C: Pooled>(Option<(C, Place<C>)>);

pub fn size(options: &Value) -> usize {
    values::count(options, "pool_size", SIZE).clamp(1, SIZE_MAX)
}

impl<C: Pooled> Pool<C> {
    pub fn new(size: usize) -> Arc<Self> {
        let pool = Arc::new(Self { gate: Gate::new(size), idle: Mutex::default() });
        side::handle().spawn(Self::sweep(Arc::downgrade(&pool)));
        pool
    }

    pub async fn enter(self: &Arc<Self>, deadline: Instant) -> Result<Place<C>, Refusal> {
        Ok(Place { _turn: self.gate.enter(deadline).await?, pool: self.clone() })
    }

    /// Whether a call would have to wait.
    pub fn is_full(&self) -> bool {
        self.gate.is_full()
    }

    pub fn admit_waiter(&self) -> Result<Waiter, Refusal> {
        self.gate.admit_waiter()
    }

    /// On behalf of calls that have been through [`Self::admit_waiter`].
    pub async fn enter_admitted(self: &Arc<Self>, deadline: Instant) -> Result<Place<C>, Refusal> {
        Ok(Place { _turn: self.gate.enter_admitted(deadline).await?, pool: self.clone() })
    }

    /// One that the calling thread has used last need not move.
    fn pop_idle(&self) -> Option<(C, Instant)> {
        let mut idle = self.idle.lock();
        let back =
            idle.iter_mut().rev().take(SEARCHED_MAX).position(|(it, _)| it.stream().socket().is_local());
        let place = idle.len().checked_sub(1 + back.unwrap_or(0))?;
        Some(idle.remove(place))
    }

    async fn sweep(pool: Weak<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let Some(pool) = pool.upgrade() else { return };
            pool.idle
                .lock()
                .retain_mut(|(it, since)| since.elapsed() < IDLE_TIME && it.stream().socket().is_quiet());
        }
    }
}

impl<C: Pooled> Place<C> {
    /// With the time since which it was idle. It is open, as far as is known without asking the server.
    pub fn take_idle(&self) -> Option<(C, Instant)> {
        let mut idle = std::iter::from_fn(|| self.pool.pop_idle());
        idle.find_map(|(mut it, since)| {
            (it.is_clean() && stream::is_quiet(it.stream())).then_some((it, since))
        })
    }

    pub fn lease(self, connection: C) -> Lease<C> {
        Lease(Some((connection, self)))
    }

    fn leave(self, connection: C) {
        self.pool.idle.lock().push((connection, Instant::now()));
    }
}

impl<C: Pooled> Lease<C> {
    /// Closes the connection, and keeps the place for another.
    pub fn discard(mut self) -> Place<C> {
        self.0.take().expect(HELD).1
    }
}

const HELD: &str = "a lease holds its connection until it ends";

impl<C: Pooled> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0.as_ref().expect(HELD).0
    }
}

impl<C: Pooled> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.0.as_mut().expect(HELD).0
    }
}

impl<C: Pooled> Drop for Lease<C> {
    fn drop(&mut self) {
        let Some((connection, place)) = self.0.take() else { return };
        if connection.is_clean() {
            return place.leave(connection);
        }
        side::handle().spawn(async move {
            if let Ok(Some(connection)) = timeout(RECOVERY_TIME, connection.recover()).await {
                place.leave(connection);
            }
        });
    }
}
