//! The frame of a page that creates, edits or deletes one document.

use leptos::prelude::*;
use spendgate_domain::config::Document;
use spendgate_store::{Result, admin::documents::Saved};

use super::{
    fields::{Editing, Hidden, Text},
    layout::Content,
    widgets::Dialog,
};
use crate::{islands::Form, visit::Visit};

pub struct Editor<D> {
    noun: &'static str,
    /// `None` when it is new.
    pub saved: Option<Saved<D>>,
}

impl<D: Document> Editor<D> {
    /// For the one that the address names in `?id=`, if any.
    pub async fn open(visit: &Visit, noun: &'static str) -> Result<Self> {
        let Some(id) = visit.asker.query("id") else { return Ok(Self { noun, saved: None }) };
        Ok(Self { noun, saved: Some(visit.admin.get(&id).await?) })
    }

    pub fn id(&self) -> Option<String> {
        self.saved.as_ref().map(|saved| saved.id.clone())
    }

    pub fn document(&self) -> Option<&D> {
        self.saved.as_ref().map(|saved| &saved.document)
    }

    /// A field's value, which is blank for something new.
    pub fn value(&self, read: impl Fn(&D) -> String) -> String {
        self.document().map(read).unwrap_or_default()
    }

    /// A field for a new one's id, or else which one this is and at which revision.
    pub fn identity(&self, label: &'static str, placeholder: &'static str, hint: &'static str) -> AnyView {
        match &self.saved {
            Some(saved) => view! { <Editing id=saved.id.clone() revision=saved.revision /> }.into_any(),
            None => view! { <Text name="id" label placeholder hint required=true /> }.into_any(),
        }
    }

    pub fn page(
        &self,
        save: &'static str,
        list: &'static str,
        fields: impl IntoView + 'static,
        delete: &'static str,
        warning: impl IntoView + 'static,
    ) -> Content {
        let (noun, exists, fields, warning) =
            (self.noun, self.saved.is_some(), fields.into_any(), warning.into_any());
        let deletion = self.id().map(|id| {
            view! {
                <Dialog id="delete" title=format!("Delete this {noun}?") action=delete confirm=format!("Delete {noun}") danger=true>
                    {warning}
                    <Hidden name="id" value=id />
                </Dialog>
            }
        });
        let body = view! {
            <Form action=save>
                {fields}
                <div class="actions">
                    <button class="button primary">{format!("Save {noun}")}</button>
                    <a class="button" href=list>"Cancel"</a>
                    {exists.then(|| view! { <button class="button danger apart" type="button" popovertarget="delete">"Delete"</button> })}
                </div>
            </Form>
            {deletion}
        };
        Content::new(self.id().map_or(format!("New {noun}"), |id| format!("Edit {noun}: {id}")), body)
    }
}
