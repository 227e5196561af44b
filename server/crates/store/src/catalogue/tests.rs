use std::time::SystemTime;

use chrono::TimeDelta;
use genai_prices::UsageKey;
use serde_json::json;
use spendgate_domain::{config::Model, input::parse, period::Timestamp, price};

use super::*;

/// Any split of the tokens that the model's listed prices can tell apart, on both sides of its tiers.
fn generate_usage(random: &mut fastrand::Rng, listed: &Tier) -> price::Usage {
    let most = [100, 20_000, 150_000][random.usize(..3)];
    let mut some = |possible: bool| if possible && random.bool() { random.u64(..most) } else { 0 };
    let [plain, read, write, output] = [some(true), some(true), some(true), some(true)];
    let long = some(listed.cache_write_long_usd_per_mtok.is_some());
    let cached_audio = some(listed.cache_audio_read_usd_per_mtok.is_some());
    let (audio, output_audio) = (some(true), some(true));
    price::Usage {
        input: plain + read + write + long + audio + cached_audio,
        cache_read: read + cached_audio,
        cache_write: write + long,
        cache_write_long: long,
        input_audio: audio + cached_audio,
        cache_audio_read: cached_audio,
        output: output + output_audio,
        output_audio,
        surcharge_percent: 0,
    }
}

fn in_their_terms(usage: price::Usage) -> Usage {
    let counts = [
        (UsageKey::INPUT_TOKENS, usage.input),
        (UsageKey::CACHE_READ_TOKENS, usage.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write),
        (UsageKey::CACHE_WRITE_1H_TOKENS, usage.cache_write_long),
        (UsageKey::INPUT_AUDIO_TOKENS, usage.input_audio),
        (UsageKey::CACHE_AUDIO_READ_TOKENS, usage.cache_audio_read),
        (UsageKey::CACHE_AUDIO_WRITE_TOKENS, 0),
        (UsageKey::CACHE_AUDIO_WRITE_1H_TOKENS, 0),
        (UsageKey::OUTPUT_TOKENS, usage.output),
        (UsageKey::OUTPUT_AUDIO_TOKENS, usage.output_audio),
    ];
    Usage::from(counts.map(|(key, count)| (key, count as f64)))
}

#[test]
fn our_charges_agree_with_the_catalogues_own_calculator() {
    let catalogue = PriceCatalogue::parse(BUNDLED, BUNDLED_DATE.parse().unwrap()).unwrap();
    let (mut random, mut served, no_usage) = (fastrand::Rng::with_seed(6), 0, Usage::new());
    let provider: Provider = parse(json!({"kind": "openai"})).unwrap();
    let start: Timestamp = "2026-01-01".parse().unwrap();
    for (source, name) in catalogue
        .providers
        .iter()
        .flat_map(|source| source.models.iter().map(|model| (&source.id, &model.id)))
    {
        let Ok(listing) = catalogue.listing(&PriceRequest::new(name, &no_usage).with_provider_id(source))
        else {
            continue;
        };
        let model = Model { catalogue: Some(listing.clone()), ..parse(json!({"provider": "p"})).unwrap() };
        for _ in 0..12 {
            let now = start + TimeDelta::seconds(random.i64(..).rem_euclid(500 * 86_400));
            let usage = generate_usage(&mut random, &listing.in_force(now).unwrap().base);
            let (ours, usage) =
                (model.prices(&provider, now).charge(usage).usd.nanos() as f64, in_their_terms(usage));
            let request = PriceRequest::new(name, &usage)
                .with_provider_id(source)
                .with_timestamp(SystemTime::from(now.utc()));
            let theirs = genai_prices::calculate(&request).unwrap().total_price * 1e9;
            // We round up to a nano-dollar.
            assert!(
                (-0.01..1.01).contains(&(ours - theirs)),
                "{source}/{name} at {now}: {ours} against {theirs} for {usage:?}"
            );
        }
        served += 1;
    }
    println!("{served} of {} models", catalogue.model_count());
    assert!(served > 1700, "{served}");
}
