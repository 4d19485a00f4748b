//! Copies the files of the rules to the bucket and back.

use std::fs::File;
use std::io;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::directory::Store;
use super::objects::InBucket;
use crate::history::rule_log::{RuleFileName, RuleFiles};
use crate::history::time::Timestamp;
use crate::memory::Priority;

fn object_name(name: RuleFileName) -> String {
    format!("rules/{name}")
}

impl InBucket {
    /// `None` until the bucket has been listed.
    fn rule_files(&self) -> Option<Vec<RuleFileName>> {
        let objects = self.objects();
        let names =
            objects.others.iter().filter_map(|name| RuleFileName::parse(name.strip_prefix("rules/")?));
        objects.listed_at.map(|_| names.collect())
    }
}

impl Store {
    /// `None` if the rules of that time are not known.
    pub fn rules_at(&self, time: Timestamp) -> Result<Option<String>> {
        let files = RuleFiles::new(&self.directory);
        let names = match &self.in_bucket {
            Some(in_bucket) => in_bucket.rule_files().unwrap_or_default(),
            None => files.list()?,
        };
        let Some(name) = RuleFileName::in_force(names, time) else { return Ok(None) };
        let content = match &self.in_bucket {
            Some(in_bucket) => in_bucket.bucket.read(&object_name(name), 0..name.bytes())?.to_vec(),
            None => files.read(name)?,
        };
        Ok(Some(String::from_utf8(content)?))
    }

    pub fn upload_rules(&self, in_bucket: &InBucket, stop: &CancellationToken) -> Result<()> {
        let Some(uploaded) = in_bucket.rule_files() else { return Ok(()) };
        let files = RuleFiles::new(&self.directory);
        let mut waiting = files.list()?;
        let surplus = RuleFileName::surplus(&[&waiting[..], &uploaded].concat());
        waiting.retain(|name| !uploaded.contains(name) && !surplus.contains(name));
        for name in waiting.into_iter().rev() {
            match files.read(name) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => continue,
                outcome => outcome?,
            };
            let name = object_name(name);
            in_bucket.bucket.upload(&name, File::open(self.directory.join(&name))?, &self.memory, stop)?;
            in_bucket.objects().others.insert(name);
        }
        Ok(())
    }

    pub fn fetch_rules(&self, in_bucket: &InBucket) -> Result<()> {
        let files = RuleFiles::new(&self.directory);
        for name in files.missing(&in_bucket.rule_files().unwrap_or_default())? {
            let mut share = self.memory.spare_share(Priority::Low);
            share.try_resize(name.bytes() as usize).ok().context("there is no memory for a file of rules")?;
            files.add(name, &in_bucket.bucket.read(&object_name(name), 0..name.bytes())?)?;
        }
        Ok(())
    }

    pub fn delete_surplus_rules(&self, in_bucket: &InBucket) -> Result<()> {
        if in_bucket.objects().is_in_charge() {
            for name in RuleFileName::surplus(&in_bucket.rule_files().unwrap_or_default()).into_iter().rev() {
                in_bucket.bucket.delete(&[object_name(name)])?;
                in_bucket.objects().others.remove(&object_name(name));
            }
        }
        Ok(())
    }
}
