//! Where the broker is.

use std::fmt;
use std::str::FromStr;

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

/// It shows no password, however it is printed.
#[derive(Clone)]
pub struct BrokerAddress(pub(super) Box<ConnectionInfo>);

impl BrokerAddress {
    pub(super) fn database(&self) -> i64 {
        self.0.redis_settings().db()
    }
}

impl FromStr for BrokerAddress {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let help = "it takes redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS; \
                    percent-encode what is special in a password";
        let info = url.into_connection_info().map_err(|_| help)?;
        if let ConnectionAddr::TcpTls { insecure: true, .. } = info.addr() {
            return Err(
                "the broker's certificate is always verified; name its authority in SSL_CERT_FILE".into()
            );
        }
        // RESP3 lets one connection both subscribe and give commands.
        let mut settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        // The library logs in only with a password, and would leave this user with the rights of `default`.
        if settings.username().is_some() && settings.password().is_none() {
            settings = settings.set_password("");
        }
        Ok(Self(info.set_redis_settings(settings).into()))
    }
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.addr().fmt(f)
    }
}

impl fmt::Debug for BrokerAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}/{}", self.database())
    }
}

impl PartialEq for BrokerAddress {
    fn eq(&self, other: &Self) -> bool {
        self.0.addr() == other.0.addr() && self.database() == other.database()
    }
}
