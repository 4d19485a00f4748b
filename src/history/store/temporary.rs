//! Where a reader puts the blocks that it converts, since it must change nothing in the job's directory.
//!
//! They lie one after the other in a file without a name, so nothing is left however the process ends.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::file;
use crate::history::layout::BlockName;
use crate::history::scan::BlockFile;
use crate::sync::lock;

#[derive(Default)]
pub struct Temporary {
    /// The blocks of format 1 that need no conversion any more.
    pub converted: HashSet<BlockName>,
    file: Option<Arc<Mutex<File>>>,
    places: HashMap<BlockName, Range<u64>>,
}

impl Temporary {
    /// Gives the block's length.
    pub fn write(
        &mut self,
        name: BlockName,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
    ) -> Result<u64> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?.into())),
        };
        let file = lock(file);
        let mut out = BufWriter::new(&*file);
        let start = out.seek(SeekFrom::End(0))?;
        write(&mut out)?;
        out.flush()?;
        let end = out.stream_position()?;
        self.places.insert(name, start..end);
        Ok(end - start)
    }

    pub fn open(&self, name: BlockName) -> Option<BlockFile> {
        let range = self.places.get(&name)?.clone();
        Some(file::part_of(self.file.clone()?, range, name, "a temporary file".to_owned()))
    }
}
