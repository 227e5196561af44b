//! OpenAI's Chat Completions, and the servers that copy it.

mod inspect;
mod meter;

use serde::Serialize;
use serde_json::json;
use spendgate_domain::{
    admission::{Call, Permit},
    config::ProviderKind,
    refusal::Refusal,
};

use super::{ErrorReport, Format, Outbound, Summary};
use crate::proxy::json::RequestJson;

pub struct Chat;

impl Format for Chat {
    fn inspect(&self, request: &RequestJson) -> Result<Call, Refusal> {
        Ok(inspect::request(&request.root())?)
    }

    fn outbound(&self, request: &RequestJson, permit: &Permit) -> Outbound {
        let root = request.root();
        let chosen_tier = root.get("service_tier").is_some_and(|tier| !inspect::is_standard_tier(&tier));
        let mut body = request.rewrite(|name| match name {
            "model" | "max_tokens" | "max_completion_tokens" | "stream_options" => false,
            "service_tier" => chosen_tier,
            _ => true,
        });
        body.set("model", &permit.model.upstream_model);
        body.set(permit.provider.cap_field().as_str(), &permit.output_cap);
        // Left out, the tier would be the OpenAI project's setting, which may cost several times our price.
        if permit.provider.kind == ProviderKind::OpenAi && !chosen_tier {
            body.set("service_tier", &"default");
        }

        let stream_meter = root.is_set("stream").then(|| {
            let asked = root.get("stream_options");
            let mut options = json!({"include_usage": true});
            if let Some(obfuscation) = asked.as_ref().and_then(|asked| asked.get("include_obfuscation")) {
                options["include_obfuscation"] = obfuscation.flag().unwrap_or_default().into();
            }
            body.set("stream_options", &options);
            Box::new(meter::ChunkMeter::new(asked.is_some_and(|asked| asked.is_set("include_usage")))) as _
        });
        Outbound { path: "/chat/completions", body: body.finish(), stream_meter }
    }

    fn summarise(&self, body: &[u8]) -> serde_json::Result<Summary> {
        meter::summarise(body)
    }

    fn error_body(&self, report: &ErrorReport) -> Vec<u8> {
        #[derive(Serialize)]
        struct Envelope<'a> {
            error: Error<'a>,
        }
        #[derive(Serialize)]
        struct Error<'a> {
            message: &'a str,
            r#type: &'static str,
            param: Option<&'a str>,
            code: &'static str,
            spendgate: &'a ErrorReport<'a>,
        }

        let r#type = match report.status.as_u16() {
            401 => "authentication_error",
            402 => "insufficient_quota",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let error = Error {
            message: report.message,
            r#type,
            param: report.facts.field,
            code: report.code,
            spendgate: report,
        };
        serde_json::to_vec(&Envelope { error }).unwrap_or_default()
    }
}
