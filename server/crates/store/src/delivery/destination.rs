//! One attempt to put one alert in one channel.

use std::time::Duration;

use http::{Request, StatusCode, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spendgate_domain::{
    alert::{AlertKind, Message},
    config::{Channel, ChannelKind},
    input::{Invalid, ensure},
    period::{Timestamp, Zone},
};
use standardwebhooks::Webhook;
use url::Url;

use super::mail;

/// Stored sealed, and never read back.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Secrets {
    pub url: String,
    /// A webhook's signing key, or the SMTP password.
    pub secret: Option<String>,
}

pub(crate) struct Destination {
    pub channel: Channel,
    pub secrets: Secrets,
}

pub(crate) struct Sendable {
    /// The same at every attempt, so that a receiver can drop a repeat.
    pub id: String,
    pub at: Timestamp,
    pub kind: AlertKind,
    pub data: Value,
}

pub(crate) struct Failure {
    /// Ours to show: never the URL, nor anything that the receiver wrote.
    pub cause: String,
    pub is_final: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, is_final: false }
    }
}

impl Destination {
    /// Finds what is wrong before anything is saved, and returns the host.
    pub fn check(&self) -> Result<String, Invalid> {
        let is_mail = self.channel.kind == ChannelKind::Email;
        let (schemes, example) = if is_mail {
            (["smtp", "smtps"], "smtp://name@smtp.example.com:587")
        } else {
            (["http", "https"], "https://example.com/hook")
        };
        let url = Url::parse(&self.secrets.url)
            .ok()
            .filter(|url| schemes.contains(&url.scheme()) && url.has_host());
        let url =
            url.ok_or_else(|| Invalid::new("url", format!("must be a full address, such as {example}")))?;
        match (self.channel.kind, &self.secrets.secret) {
            (ChannelKind::Email, _) => mail::check(&self.channel)?,
            (ChannelKind::Webhook, secret) => {
                let is_sound =
                    secret.as_ref().is_some_and(|secret| secret.len() >= 32 && Webhook::new(secret).is_ok());
                ensure(
                    is_sound,
                    "secret",
                    "must be whsec_ and then at least 24 bytes in base64; leave it out to have one made",
                )?;
            }
            (_, secret) => ensure(secret.is_none(), "secret", "is only for webhooks and e-mail")?,
        }
        ensure(
            is_mail || (url.username().is_empty() && url.password().is_none()),
            "url",
            "must not have a user name or password",
        )?;
        Ok(url.host_str().unwrap_or_default().into())
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs(if self.channel.kind == ChannelKind::Email { 15 } else { 5 })
    }

    pub async fn send(&self, alert: &Sendable, origin: &str, zone: Zone) -> Result<(), Failure> {
        let Message { title, body, path } = Message::new(alert.kind, &alert.data, zone);
        let link = format!("{origin}{path}");
        let url = Url::parse(&self.secrets.url).map_err(|error| error.to_string())?;
        let mut request = Request::post(url.as_str()).header(CONTENT_TYPE, "application/json");
        let payload = match self.channel.kind {
            ChannelKind::Email => {
                let letter = mail::Letter { id: &alert.id, subject: format!("Spendgate: {title}"), text: format!("{body}\n\n{link}\n") };
                return Ok(mail::send(&self.channel, &url, self.secrets.secret.as_deref(), letter, self.patience()).await?);
            }
            ChannelKind::Slack => {
                let body = unmentioning(&body).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let plain = json!({"type": "section", "text": {"type": "plain_text", "text": body, "emoji": false}});
                let heading = json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("*<{link}|{title}>*")}});
                json!({"text": format!("{title}. {body} {link}"), "mrkdwn": false, "unfurl_links": false, "blocks": [heading, plain]})
            }
            ChannelKind::Discord => {
                let escape = |each: char| "\\*_~`|<>[]#:".contains(each).then_some('\\').into_iter().chain([each]);
                let body: String = unmentioning(&body).chars().flat_map(escape).collect();
                json!({"content": format!("**{title}**\n{body:.1500}\n<{link}>"), "allowed_mentions": {"parse": []}})
            }
            ChannelKind::Webhook => {
                let mut data = alert.data.clone();
                (data["message"], data["url"]) = (format!("{title}. {body}").into(), link.into());
                json!({"type": alert.kind, "timestamp": alert.at, "data": data})
            }
        }
        .to_string();
        if let Some(secret) = &self.secrets.secret {
            let sent_at = chrono::Utc::now().timestamp();
            let signature =
                Webhook::new(secret).and_then(|key| key.sign(&alert.id, sent_at, payload.as_bytes()));
            let signature = signature.map_err(|_| "the secret cannot sign".to_owned())?;
            request = request
                .header("webhook-id", &alert.id)
                .header("webhook-timestamp", sent_at)
                .header("webhook-signature", signature);
        }
        match spendgate_net::status_of(request, payload, self.patience()).await? {
            status if status.is_success() => Ok(()),
            // Standard Webhooks' way to say "stop".
            status => {
                Err(Failure { cause: format!("it answered {status}"), is_final: status == StatusCode::GONE })
            }
        }
    }
}

/// A zero-width space stops `@everyone` and its kin from being mentions in any client.
fn unmentioning(text: &str) -> String {
    text.replace('@', "@\u{200b}")
}
