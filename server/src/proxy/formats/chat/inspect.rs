//! Every field of a chat request is harmless, measured into the hold, or refused.

use spendgate_domain::{admission::Call, input::Invalid};

use crate::proxy::{cursor::Cursor, formats::gauge::Gauge, json::Node};

const MOST_CHOICES: u64 = 128;
const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "function"];

pub fn request(root: &Cursor) -> Result<Call, Invalid> {
    let mut gauge = Gauge::new(root.require("model")?.text()?);
    root.require("messages")?;
    for (name, field) in root.fields()? {
        match name {
            "messages" => field.items()?.try_for_each(|each| message(&mut gauge, &each))?,
            "max_tokens" | "max_completion_tokens" => gauge.output_cap(&field)?,
            "n" => gauge.call.choices = choices(&field)?,
            "stream" => drop(field.flag()?),
            "stream_options" => stream_options(&mut gauge, &field)?,
            "tools" => {
                gauge.tool_use();
                field.items()?.try_for_each(|each| tool(&mut gauge, &each))?;
            }
            "functions" => {
                gauge.tool_use();
                gauge.json(field.node);
            }
            "response_format" | "tool_choice" | "function_call" => gauge.json(field.node),
            "service_tier" if is_standard_tier(&field) => {}
            "store" if !field.flag()? => {}
            "modalities" if field.items()?.all(|each| each.text() == Ok("text")) => {}
            "model"
            | "frequency_penalty"
            | "logit_bias"
            | "logprobs"
            | "metadata"
            | "parallel_tool_calls"
            | "presence_penalty"
            | "prompt_cache_key"
            | "prompt_cache_retention"
            | "reasoning_effort"
            | "safety_identifier"
            | "seed"
            | "stop"
            | "temperature"
            | "top_k"
            | "top_logprobs"
            | "top_p"
            | "user"
            | "verbosity" => {}
            _ => gauge.extra(&field),
        }
    }
    Ok(gauge.call)
}

pub fn is_standard_tier(tier: &Cursor) -> bool {
    matches!(tier.text(), Ok("auto" | "default"))
}

fn choices(n: &Cursor) -> Result<u64, Invalid> {
    Some(n.positive_count()?)
        .filter(|count| *count <= MOST_CHOICES)
        .ok_or_else(|| n.invalid("must be at most 128"))
}

fn stream_options(gauge: &mut Gauge, options: &Cursor) -> Result<(), Invalid> {
    for (name, field) in options.fields()? {
        match name {
            "include_usage" | "include_obfuscation" => drop(field.flag()?),
            _ => gauge.unbounded(&field),
        }
    }
    Ok(())
}

fn message(gauge: &mut Gauge, message: &Cursor) -> Result<(), Invalid> {
    let role = message.require("role")?;
    if !ROLES.contains(&role.text()?) {
        return Err(role.invalid(&format!("must be one of: {}", ROLES.join(", "))));
    }
    gauge.message();
    for (name, field) in message.fields()? {
        match (name, field.node) {
            ("role", _) => {}
            ("content", Node::Text(text)) => gauge.text(text),
            ("content", Node::List(_)) => field.items()?.try_for_each(|each| part(gauge, &each))?,
            ("content", _) => return Err(field.invalid("must be a string or an array")),
            ("name" | "refusal" | "tool_call_id" | "reasoning" | "reasoning_content", _) => {
                gauge.text(field.text()?)
            }
            ("tool_calls", _) => field.items()?.try_for_each(|each| tool(gauge, &each))?,
            // Apps send the provider's own message back, with whatever it or the SDK added.
            ("function_call" | "annotations" | "parsed" | "reasoning_details" | "extra_content", node) => {
                gauge.json(node)
            }
            _ => gauge.unbounded(&field),
        }
    }
    Ok(())
}

fn part(gauge: &mut Gauge, part: &Cursor) -> Result<(), Invalid> {
    let kind = part.require("type")?;
    if !matches!(kind.text()?, "text" | "refusal" | "image_url") {
        gauge.unbounded(part.get(kind.text()?).as_ref().unwrap_or(&kind));
        return Ok(());
    }
    gauge.message();
    for (name, field) in part.fields()? {
        match name {
            "type" => {}
            "text" | "refusal" => gauge.text(field.text()?),
            "image_url" => image(gauge, &field)?,
            _ => gauge.unbounded(&field),
        }
    }
    Ok(())
}

fn image(gauge: &mut Gauge, image: &Cursor) -> Result<(), Invalid> {
    gauge.image(image);
    let url = if let Node::Text(_) = image.node { *image } else { image.require("url")? };
    let starts = |start: &str| {
        url.text().map(|url| url.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)))
    };
    // Some servers take a PDF or a video here, at far more tokens than an image.
    if !(starts("data:image/")? || starts("https://")? || starts("http://")?) {
        gauge.unbounded(&url);
    }
    let others = image.fields().into_iter().flatten().filter(|(name, _)| !matches!(*name, "url" | "detail"));
    others.for_each(|(_, field)| gauge.unbounded(&field));
    Ok(())
}

/// A tool's definition, or a call to one. Only tools that the app itself runs have a bounded cost.
fn tool(gauge: &mut Gauge, tool: &Cursor) -> Result<(), Invalid> {
    gauge.message();
    if let Some(kind) = tool.get("type").filter(|kind| !matches!(kind.text(), Ok("function" | "custom"))) {
        gauge.unbounded(&kind);
    }
    for (name, field) in tool.fields()? {
        match name {
            "type" | "index" => {}
            "id" | "function" | "custom" | "extra_content" => gauge.json(field.node),
            _ => gauge.unbounded(&field),
        }
    }
    Ok(())
}
