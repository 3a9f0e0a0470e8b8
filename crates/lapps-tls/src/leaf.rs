//! Verifies a server's certificate as OpenSSL does, since that is what people make theirs for.
//!
//! webpki refuses three things that `openssl req` and `openssl x509` make by default: version 1, the mark of an authority
//! on a server's own certificate, and a name that is only in the subject. Such a certificate is rewritten without them.
//! webpki makes all its checks on that copy, but for the issuer's signature, which it checks on the original.

use std::net::IpAddr;

use der::{Any, Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName, SignatureVerificationAlgorithm,
    UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};

// RFC 5280, appendix A.
const COMMON_NAME: &[u8] = &[85, 4, 3];
const ALTERNATIVE_NAMES: &[u8] = &[85, 29, 17];
const BASIC_CONSTRAINTS: &[u8] = &[85, 29, 19];
const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
const DNS_NAME: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(2) };
const IP_ADDRESS: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(7) };
const VERSION_3: &[u8] = &[2, 1, 2];
const SUBJECT_FIELD: usize = 5;
const EXTENSIONS_FIELD: usize = 7;

pub struct Check<'a> {
    pub roots: &'a RootCertStore,
    pub intermediates: &'a [CertificateDer<'a>],
    /// `None` if any will do.
    pub name: Option<&'a ServerName<'a>>,
    pub now: UnixTime,
    pub algorithms: &'a [&'a dyn SignatureVerificationAlgorithm],
}

impl Check<'_> {
    pub fn verify(&self, leaf: &CertificateDer) -> Result<(), Error> {
        self.verify_strictly(leaf, self.algorithms).or_else(|error| {
            let copy = Rewritten::new(leaf).ok_or(error)?;
            let algorithms: Vec<_> = self.algorithms.iter().map(|&inner| OnOriginal(inner, &copy)).collect();
            self.verify_strictly(&copy.certificate, &algorithms.iter().map(|it| it as _).collect::<Vec<_>>())
        })
    }

    fn verify_strictly(
        &self,
        leaf: &CertificateDer,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let verify_chain = |roots, intermediates| {
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, self.now, algorithms)
        };
        if self.is_root(leaf) {
            // It needs no issuer. Its dates and its purpose are checked before one is looked for.
            match verify_chain(&RootCertStore::empty(), &[]) {
                Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
                outcome => outcome?,
            }
        } else {
            verify_chain(self.roots, self.intermediates)?;
        }
        self.name.map_or(Ok(()), |name| verify_server_name(&parsed, name))
    }

    /// The subject and the key decide, as whoever has the key of an unconstrained root could issue the rest.
    fn is_root(&self, leaf: &CertificateDer) -> bool {
        webpki::anchor_from_trusted_cert(leaf)
            .is_ok_and(|it| it.name_constraints.is_none() && self.roots.roots.contains(&it))
    }
}

#[derive(Debug)]
struct Rewritten {
    certificate: CertificateDer<'static>,
    /// The part that a signature covers.
    body: Vec<u8>,
    original_body: Vec<u8>,
}

impl Rewritten {
    fn new(leaf: &[u8]) -> Option<Self> {
        let [original, algorithm, signature] = Vec::<Any>::from_der(leaf).ok()?.try_into().ok()?;
        let mut fields = items(&original)?;
        if fields.first()?.tag() != VERSION {
            fields.insert(0, Any::new(VERSION, VERSION_3).ok()?);
        }
        let mut extensions = match fields.get(EXTENSIONS_FIELD..)? {
            [] => Vec::new(),
            [field] if field.tag() == EXTENSIONS => items(items(field)?.first()?)?,
            _ => return None,
        };
        extensions.retain(|it| value_of(it, BASIC_CONSTRAINTS).is_none());
        // RFC 6125, section 6.4.4.
        if extensions.iter().all(|it| value_of(it, ALTERNATIVE_NAMES).is_none()) {
            extensions.extend(common_name_as_extension(&fields[SUBJECT_FIELD]));
        }
        fields.truncate(EXTENSIONS_FIELD);
        if !extensions.is_empty() {
            fields.push(Any::new(EXTENSIONS, extensions.to_der().ok()?).ok()?);
        }
        let body = fields.to_der().ok()?;
        let certificate = vec![Any::from_der(&body).ok()?, algorithm, signature].to_der().ok()?;
        Some(Self { certificate: certificate.into(), body, original_body: original.to_der().ok()? })
    }
}

#[derive(Debug)]
struct OnOriginal<'a>(&'a dyn SignatureVerificationAlgorithm, &'a Rewritten);

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let Self(algorithm, copy) = self;
        algorithm.verify_signature(
            key,
            if message == copy.body { &copy.original_body } else { message },
            signature,
        )
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}

fn common_name_as_extension(subject: &Any) -> Option<Any> {
    let name =
        items(subject)?.iter().filter_map(items).flatten().find_map(|it| value_of(&it, COMMON_NAME))?;
    let name = str::from_utf8(name.value()).ok()?;
    let name = match name.parse() {
        Ok(IpAddr::V4(address)) => Any::new(IP_ADDRESS, address.octets()),
        Ok(IpAddr::V6(address)) => Any::new(IP_ADDRESS, address.octets()),
        Err(_) => Any::new(DNS_NAME, name.as_bytes()),
    };
    let names = Any::new(Tag::OctetString, vec![name.ok()?].to_der().ok()?).ok()?;
    Any::encode_from(&vec![Any::new(Tag::ObjectIdentifier, ALTERNATIVE_NAMES).ok()?, names]).ok()
}

/// Of an extension or an attribute, if it has this identifier.
fn value_of(entry: &Any, id: &[u8]) -> Option<Any> {
    items(entry).filter(|parts| parts.first().is_some_and(|it| it.value() == id))?.pop()
}

/// Those of a sequence or a set.
fn items(outer: &Any) -> Option<Vec<Any>> {
    let (mut reader, mut items) = (SliceReader::new(outer.value()).ok()?, Vec::new());
    while !reader.is_finished() {
        items.push(reader.decode().ok()?);
    }
    Some(items)
}
