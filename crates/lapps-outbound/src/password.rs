//! Hashes passwords with Argon2id, and checks them against that or bcrypt, on threads of its own.

use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use argon2::{Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier, password_hash};
use lapps_doc::{Text, Value};
use parking_lot::Mutex;

use crate::crew::Crew;

const THREADS_MAX: usize = 4;
const WAITING_MAX: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(30);
const HASH_BYTES_MAX: usize = 512;

// A hash cannot be interrupted, so these keep one to a few seconds.
const MEMORY_KIB_MAX: u64 = 256 << 10;
const WORK_KIB_MAX: u64 = 1 << 20;
const LANES_MAX: u32 = 64;
const BCRYPT_COST_MAX: u32 = 15;

/// Hashes that take more memory than this run one at a time.
const SHARED_MEMORY_KIB_MAX: u64 = 64 << 10;

const UNREADABLE: &str = "the stored hash is neither Argon2 nor bcrypt, or is damaged";

/// A rush of logins leaves half of the CPUs to the workers.
static CREW: LazyLock<Crew<()>> = LazyLock::new(|| {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    Crew::new("password", (cpus / 2).clamp(1, THREADS_MAX), WAITING_MAX)
});

pub async fn hash(password: Text) -> Result<Value, String> {
    Ok(CREW.run(TIMEOUT, move || make_hash(&password)).await??.as_str().into())
}

/// Gives whether it matches, or as a string why the hash cannot be used. Without a hash it takes the usual time.
pub async fn verify(password: Text, hash: Option<Text>) -> Result<Value, String> {
    let hash =
        hash.map(|it| str::from_utf8(&it).ok().filter(|it| it.len() <= HASH_BYTES_MAX).map(String::from));
    let check = move || match hash {
        None => make_hash(&password).map(|_| false),
        Some(None) => Err(UNREADABLE.into()),
        // A column of type char(n) pads it.
        Some(Some(hash)) if hash.starts_with("$2") => check_bcrypt(&password, hash.trim_end()),
        Some(Some(hash)) => check_argon2(&password, hash.trim_end()),
    };
    Ok(CREW.run(TIMEOUT, check).await?.map_or_else(|reason| reason.as_str().into(), Value::Bool))
}

fn make_hash(password: &[u8]) -> Result<String, String> {
    let mut salt = [0; 16];
    aws_lc_rs::rand::fill(&mut salt).or(Err("the system has no random bytes"))?;
    let hash = Argon2::default().hash_password_with_salt(password, &salt);
    hash.map(|it| it.to_string()).map_err(|error| error.to_string())
}

fn check_argon2(password: &[u8], hash: &str) -> Result<bool, String> {
    static LARGE: Mutex<()> = Mutex::new(());
    let hash = PasswordHash::new(hash).ok().filter(|it| it.hash.is_some()).ok_or(UNREADABLE)?;
    let params = Params::try_from(&hash).or(Err(UNREADABLE))?;
    let (memory, passes, lanes) = (u64::from(params.m_cost()), u64::from(params.t_cost()), params.p_cost());
    if memory > MEMORY_KIB_MAX || memory * passes > WORK_KIB_MAX || lanes > LANES_MAX {
        return Err(format!(
            "the stored hash costs too much: m may be {MEMORY_KIB_MAX}, m times t {WORK_KIB_MAX}, and p {LANES_MAX}"
        ));
    }
    let _alone = (memory > SHARED_MEMORY_KIB_MAX).then(|| LARGE.lock());
    match Argon2::default().verify_password(password, &hash) {
        Ok(()) => Ok(true),
        Err(password_hash::Error::PasswordInvalid) => Ok(false),
        Err(error) => Err(format!("the stored hash cannot be checked: {error}")),
    }
}

fn check_bcrypt(password: &[u8], hash: &str) -> Result<bool, String> {
    if hash.parse::<bcrypt::HashParts>().or(Err(UNREADABLE))?.get_cost() > BCRYPT_COST_MAX {
        return Err(format!("the stored hash costs too much: bcrypt's cost may be {BCRYPT_COST_MAX}"));
    }
    Ok(bcrypt::verify(password, hash).or(Err(UNREADABLE))?)
}
