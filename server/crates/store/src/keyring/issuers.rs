//! Checking a JWT's signature against the issuers that the operator trusts.

use std::sync::Arc;

use jsonwebtoken::{
    Algorithm::{self, ES256, ES384, EdDSA, HS256, PS256, RS256, RS384, RS512},
    DecodingKey,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use spendgate_domain::{
    config::{Config, Issuer, Login},
    input::Slug,
    jwt::{Flaw, Pass},
    period::Timestamp,
};

use super::key_set::KeySet;

const LONGEST_TOKEN: usize = 16_384;

pub(super) struct Trusted {
    pub id: Slug,
    issuer: Issuer,
    secret: Option<DecodingKey>,
    keys: Option<Arc<KeySet>>,
}

impl Trusted {
    /// Keys that were already fetched are kept, so that an edit during an outage signs nobody out.
    pub fn new(id: &Slug, issuer: &Issuer, secret: Option<&SecretString>, before: &[Self]) -> Self {
        let keys = issuer.keys_url().map(|url| {
            let fetched = before.iter().filter_map(|old| old.keys.as_ref()).find(|keys| keys.url == url);
            fetched.cloned().unwrap_or_else(|| KeySet::new(url))
        });
        let secret =
            secret.and_then(|secret| DecodingKey::from_secret(secret.expose_secret().as_bytes()).ok());
        Self { id: id.clone(), issuer: issuer.clone(), secret, keys }
    }

    fn public_algorithms(&self) -> &'static [Algorithm] {
        match self.issuer.preset {
            Some(Login::Supabase) => &[ES256, RS256],
            Some(Login::Auth0) => &[RS256, PS256],
            Some(Login::Clerk | Login::Firebase) => &[RS256],
            None => &[RS256, RS384, RS512, PS256, ES256, ES384, EdDSA],
        }
    }

    /// HS256 is tried only with the secret, and never with a published key.
    async fn check_signature(&self, token: &str) -> Result<(), Flaw> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| "it is unsigned, or its header is not valid")?;
        let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
        let fits = |key: &DecodingKey| {
            header.alg.family() == key.family()
                && jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, header.alg)
                    .unwrap_or(false)
        };
        let name = format!("{:?}", header.alg);
        let is_genuine = match (&self.secret, &self.keys) {
            (Some(secret), _) if header.alg == HS256 => fits(secret),
            (None, _) if header.alg == HS256 => {
                return Err("it is signed with HS256, and no secret is stored".into());
            }
            (_, Some(keys)) if self.public_algorithms().contains(&header.alg) => {
                let keys = keys.find(header.kid.as_deref()).await.map_err(Flaw::KeysUnavailable)?;
                if keys.is_empty() {
                    return Err("it is signed with a key that the issuer does not publish".into());
                }
                keys.iter()
                    .any(|key| key.algorithm.as_ref().is_none_or(|only| *only == name) && fits(&key.key))
            }
            _ => {
                return Err(Flaw::Other(format!("it is signed with {name}, which this issuer does not use")));
            }
        };
        if is_genuine { Ok(()) } else { Err("its signature is wrong".into()) }
    }
}

/// The first issuer that accepts the token. Several may share an `iss`, with different audiences.
pub(super) async fn verify<'a>(
    issuers: &'a [Trusted],
    token: &str,
    config: &Config,
    now: Timestamp,
) -> Result<(&'a Slug, Pass), Flaw> {
    let payload = payload(token).ok_or("it is not a JWT")?;
    let mut flaw =
        Flaw::Other(format!("its iss is {:.200}, which no issuer here has", payload["iss"].to_string()));
    for trusted in issuers.iter().filter(|trusted| trusted.issuer.is_named_by(&payload)) {
        match trusted.check_signature(token).await.and_then(|()| trusted.issuer.read(&payload, config, now)) {
            Ok(pass) => return Ok((&trusted.id, pass)),
            Err(next) if !matches!(flaw, Flaw::KeysUnavailable(_)) => flaw = next,
            Err(_) => {}
        }
    }
    Err(flaw)
}

fn payload(token: &str) -> Option<Value> {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    let encoded = token.split('.').nth(1).filter(|_| token.len() <= LONGEST_TOKEN)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}
