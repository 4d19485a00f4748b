//! Takes a response's bytes from a blocking writer to its clients. Knows nothing of what they say.
//!
//! A body of a few megabytes is written once and shared. A larger one is never held whole: it is written
//! for each client, as fast as that client reads.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::memory::{Account, Charge};

const PIECE_BYTES: usize = 64 << 10;
const MAX_SHARED_PIECES: usize = 64;
/// A writer's stack, text buffer and gzip state.
const WRITER_BYTES: usize = 768 << 10;
/// Long enough for stalled clients to be disconnected.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(3);

pub enum Rendered {
    Shared(Arc<[Bytes]>),
    Streamed(Pieces),
}

/// The pieces of a body that is still being written.
pub struct Pieces {
    written: std::vec::IntoIter<Bytes>,
    /// `None` marks the end, so that a writer that crashed cannot pass for a shorter body.
    coming: mpsc::Receiver<Option<Bytes>>,
}

impl Pieces {
    pub fn into_stream(mut self) -> impl Stream<Item = io::Result<Bytes>> {
        futures_util::stream::poll_fn(move |context| match self.written.next() {
            Some(piece) => Some(Ok(piece)).into(),
            None => self.coming.poll_recv(context).map(|next| match next {
                Some(piece) => piece.map(Ok),
                None => Some(Err(io::Error::other("the response could not be written"))),
            }),
        })
    }
}

/// What is known of one response in one format. It is locked while the first client's body is written.
#[derive(Clone, Default)]
pub(super) struct Rendering(Arc<Mutex<Known>>);

#[derive(Default)]
enum Known {
    #[default]
    Nothing,
    Shared(Arc<[Bytes]>),
    TooLargeToShare,
}

impl Rendering {
    /// Fails, with the reason, if there is no memory for one more writer.
    pub async fn get(
        self,
        memory: &Account,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Rendered, String> {
        let known = self.0.lock_owned().await;
        let (charge, known) = match &*known {
            Known::Shared(pieces) => return Ok(Rendered::Shared(pieces.clone())),
            // There is one of these for each round, so the rounds bound them.
            Known::Nothing => (memory.charge(WRITER_BYTES), Some(known)),
            Known::TooLargeToShare => {
                drop(known);
                (wait_for_room(memory).await?, None)
            }
        };
        let (start, started) = oneshot::channel();
        let (client, coming) = mpsc::channel(1);
        let mut out = PieceWriter {
            memory: memory.clone(),
            piece: Vec::new(),
            gathering: known.map(|known| Gathering { known, pieces: Vec::new(), start }),
            client,
        };
        // Not a part of the request, so that a client that hangs up does not waste the work for the others.
        tokio::task::spawn_blocking(move || {
            let _charge = charge;
            write(&mut out).and_then(|()| out.finish())
        });
        Ok(match started.await {
            Ok(Start::Shared(pieces)) => Rendered::Shared(pieces),
            Ok(Start::Streamed(written)) => {
                Rendered::Streamed(Pieces { written: written.into_iter(), coming })
            }
            Err(_) => Rendered::Streamed(Pieces { written: Default::default(), coming }),
        })
    }
}

async fn wait_for_room(memory: &Account) -> Result<Charge, String> {
    let deadline = Instant::now() + WAIT_FOR_MEMORY;
    loop {
        match memory.try_charge(WRITER_BYTES) {
            Ok(charge) => return Ok(charge),
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(50)).await,
            Err(_) => return Err(format!("one more client would take the process over {}", memory.limit())),
        }
    }
}

struct PieceWriter {
    memory: Account,
    piece: Vec<u8>,
    /// Until the body turns out to be too large to share.
    gathering: Option<Gathering>,
    client: mpsc::Sender<Option<Bytes>>,
}

struct Gathering {
    known: OwnedMutexGuard<Known>,
    pieces: Vec<Bytes>,
    start: oneshot::Sender<Start>,
}

/// What the first client gets of what was gathered.
enum Start {
    Shared(Arc<[Bytes]>),
    Streamed(Vec<Bytes>),
}

/// Stays charged until the last client has sent it.
struct ChargedPiece {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for ChargedPiece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl PieceWriter {
    fn end_piece(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.piece);
        let piece = Bytes::from_owner(ChargedPiece { _charge: self.memory.charge(bytes.capacity()), bytes });
        let Some(gathering) = &mut self.gathering else { return self.send(Some(piece)) };
        gathering.pieces.push(piece);
        let most = if self.memory.limit().is_tight_for_clients() { 2 } else { MAX_SHARED_PIECES };
        if let Some(mut gathered) = self.gathering.take_if(|gathering| gathering.pieces.len() > most) {
            *gathered.known = Known::TooLargeToShare;
            let _ = gathered.start.send(Start::Streamed(gathered.pieces));
        }
        Ok(())
    }

    fn send(&self, piece: Option<Bytes>) -> io::Result<()> {
        self.client.blocking_send(piece).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn finish(mut self) -> io::Result<()> {
        self.end_piece()?;
        let Some(mut gathered) = self.gathering.take() else { return self.send(None) };
        let pieces: Arc<[Bytes]> = gathered.pieces.into();
        *gathered.known = Known::Shared(pieces.clone());
        let _ = gathered.start.send(Start::Shared(pieces));
        Ok(())
    }
}

impl Write for PieceWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE_BYTES {
            self.end_piece()?;
            self.piece.reserve_exact(PIECE_BYTES);
        }
        let taken = bytes.len().min(PIECE_BYTES - self.piece.len());
        self.piece.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;
    use crate::memory::MemoryLimit;

    fn zeros(count: usize) -> impl FnOnce(&mut dyn Write) -> io::Result<()> {
        move |out| out.write_all(&vec![0; count])
    }

    async fn length(rendered: Result<Rendered, String>) -> io::Result<usize> {
        let Ok(Rendered::Streamed(pieces)) = rendered else { panic!("it was not streamed") };
        pieces.into_stream().try_fold(0, async |sum, piece| Ok(sum + piece.len())).await
    }

    #[tokio::test]
    async fn a_small_body_is_written_once() {
        let rendering = Rendering::default();
        let memory = Account::new(&MemoryLimit::default());
        let first = rendering.clone().get(&memory, zeros(100_000)).await;
        let second = rendering.get(&memory, |_| unreachable!()).await;
        let (Ok(Rendered::Shared(first)), Ok(Rendered::Shared(second))) = (first, second) else { panic!() };
        assert!(Arc::ptr_eq(&first, &second));
        assert_eq!(first.concat().len(), 100_000);
    }

    #[tokio::test]
    async fn a_large_body_is_never_held_whole() {
        let rendering = Rendering::default();
        let memory = Account::new(&MemoryLimit::default());
        let first = rendering.clone().get(&memory, zeros(30_000_001)).await;
        assert_eq!(length(rendering.get(&memory, zeros(30_000_001)).await).await.unwrap(), 30_000_001);
        assert!(memory.bytes() < 8 << 20);
        assert_eq!(length(first).await.unwrap(), 30_000_001);
    }

    #[tokio::test]
    async fn a_writer_that_crashes_fails_the_body() {
        for written in [0, 10 << 20] {
            let crash = move |out: &mut dyn Write| zeros(written)(out).map(|()| panic!("on purpose"));
            let rendered = Rendering::default().get(&Account::new(&MemoryLimit::default()), crash).await;
            assert!(length(rendered).await.is_err());
        }
    }
}
