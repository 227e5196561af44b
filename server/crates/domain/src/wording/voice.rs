//! Choosing a language, and filling in its messages.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use fluent_bundle::{FluentArgs, FluentResource, concurrent::FluentBundle};

use super::Messages;
use crate::input::Count;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/locales.rs"));
const FALLBACK: &str = "en";

static RESOURCES: LazyLock<Vec<(&str, Arc<FluentResource>)>> =
    LazyLock::new(|| FILES.iter().map(|(tag, text)| (*tag, resource(text.to_string()))).collect());
static BUILT_IN: LazyLock<Voices> = LazyLock::new(|| Voices::new(&Messages::default()));

/// A message that does not parse is left out, which [`Messages`] has already refused.
fn resource(text: String) -> Arc<FluentResource> {
    Arc::new(FluentResource::try_new(text).unwrap_or_else(|(rest, _)| rest))
}

/// One language, with the operator's rewording.
#[derive(Clone)]
pub struct Voice {
    pub language: &'static str,
    bundle: Arc<FluentBundle<Arc<FluentResource>>>,
}

#[derive(Clone, Debug)]
pub struct Voices {
    pub all: Vec<Voice>,
    fallback: Voice,
}

impl Voices {
    pub fn new(reworded: &Messages) -> Self {
        let all = RESOURCES.iter().map(|(language, _)| Voice::new(language, reworded)).collect();
        Self { all, fallback: Voice::new(FALLBACK, reworded) }
    }

    pub fn find(&self, language: &str) -> Option<&Voice> {
        self.all.iter().find(|voice| voice.language.eq_ignore_ascii_case(language))
    }

    /// The best one for an `Accept-Language` header.
    pub fn accepted(&self, header: Option<&str>) -> Voice {
        let choices = header.unwrap_or_default().rsplit(',').filter_map(|choice| {
            let (tag, weight) = choice.split_once(';').unwrap_or((choice, "q=1"));
            let weight = weight.trim().get(2..)?.parse().ok().filter(|weight: &f32| *weight > 0.0)?;
            let voice = self.find(tag.trim()).or_else(|| self.find(tag.trim().split(['-', '_']).next()?))?;
            Some((voice, weight))
        });
        choices.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(&self.fallback, |(voice, _)| voice).clone()
    }
}

impl Default for Voices {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Voice {
    fn new(language: &'static str, reworded: &Messages) -> Self {
        let mut bundle = FluentBundle::new_concurrent(language.parse().into_iter().collect());
        // Direction marks would end up in JSON that apps compare and log.
        bundle.set_use_isolating(false);
        for wanted in [FALLBACK, language] {
            let files = RESOURCES.iter().filter(|(tag, _)| *tag == wanted);
            files.for_each(|(_, file)| bundle.add_resource_overriding(file.clone()));
        }
        for (id, text) in reworded.of(language) {
            bundle.add_resource_overriding(resource(format!("{id} = {text}")));
        }
        Self { language, bundle: Arc::new(bundle) }
    }

    pub fn say(&self, id: &str, values: &[(&str, &str)]) -> String {
        self.format(id, &values.iter().copied().collect())
    }

    /// Such as "1,200 requests", for the id `requests`.
    pub(super) fn counted(&self, count: u64, id: &str) -> String {
        let mut values = FluentArgs::new();
        values.set("n", count);
        values.set("count", self.number(count));
        self.format(id, &values)
    }

    pub(super) fn number(&self, number: u64) -> String {
        Count(number).to_string().replace(',', &self.say("thousands-separator", &[]))
    }

    fn format(&self, id: &str, values: &FluentArgs) -> String {
        let pattern = self.bundle.get_message(id).and_then(|message| message.value());
        let fill = |pattern| self.bundle.format_pattern(pattern, Some(values), &mut Vec::new()).into_owned();
        pattern.map_or_else(|| id.into(), fill)
    }
}

impl Default for Voice {
    fn default() -> Self {
        BUILT_IN.fallback.clone()
    }
}

impl fmt::Debug for Voice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.language)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    /// Each one-line message's variables.
    fn outline(file: &str) -> BTreeMap<&str, BTreeSet<&str>> {
        let messages = file.lines().filter_map(|line| line.split_once(" = "));
        messages
            .map(|(id, text)| (id, text.split(' ').filter(|word| word.starts_with('$')).collect()))
            .collect()
    }

    #[test]
    fn every_language_parses_and_has_every_message_with_the_same_variables() {
        let (_, english) = FILES.iter().find(|(tag, _)| *tag == FALLBACK).unwrap();
        for (tag, text) in FILES {
            assert!(FluentResource::try_new(text.to_string()).is_ok(), "{tag}");
            assert_eq!(outline(text), outline(english), "{tag}");
        }
        for (id, variables) in super::super::REWORDABLE {
            let listed: BTreeSet<_> = variables.iter().map(|name| format!("${name}")).collect();
            assert!(outline(english)[id].iter().eq(&listed), "{id}");
        }
    }

    #[test]
    fn the_best_known_language_is_chosen() {
        for (header, language) in [
            ("es", "es"),
            ("ES-mx,en;q=0.5", "es"),
            ("fr, es;q=0.8, en;q=0.7", "es"),
            ("es;q=0.2, en-GB;q=0.9", "en"),
            ("es;q=0", "en"),
            ("fr", "en"),
            ("*", "en"),
            (";;q=,es;q=NaN,en", "en"),
        ] {
            assert_eq!(Voices::default().accepted(Some(header)).language, language, "{header}");
        }
    }
}
