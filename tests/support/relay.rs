//! Passes TCP connections on, and can go silent as a network that has been cut does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, watch};

pub struct Relay {
    pub address: String,
    is_cut: watch::Sender<bool>,
    loses_next_commit: Arc<AtomicBool>,
    _runtime: Runtime,
}

/// Copies until either side closes. While the network is cut, not even that is passed on.
async fn copy(
    mut from: OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    mut is_cut: watch::Receiver<bool>,
    mut on_sent: impl FnMut(&[u8]),
) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let count = from.read(&mut buffer).await.unwrap_or_default();
        let _ = is_cut.wait_for(|is_cut| !is_cut).await;
        on_sent(&buffer[..count]);
        tokio::task::yield_now().await;
        if count == 0 || to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}

async fn pass_on(client: TcpStream, target: String, is_cut: watch::Receiver<bool>, loses_commit: Arc<AtomicBool>) {
    let Ok(server) = TcpStream::connect(target).await else {
        return;
    };
    let _ = [&client, &server].map(|stream| stream.set_nodelay(true));
    let ((from_client, mut to_client), (from_server, mut to_server)) = (client.into_split(), server.into_split());

    let (has_inserted, hang_up) = (AtomicBool::new(false), Notify::new());
    let look_at_reply = |bytes: &[u8]| {
        let says = |tag: &[u8]| bytes.windows(tag.len()).any(|part| part == tag);
        let is_after_insert = has_inserted.fetch_or(says(b"INSERT 0"), Ordering::SeqCst) || says(b"INSERT 0");
        if says(b"COMMIT\0") && is_after_insert && loses_commit.swap(false, Ordering::SeqCst) {
            hang_up.notify_one();
        }
        has_inserted.fetch_and(!says(b"COMMIT\0"), Ordering::SeqCst);
    };

    tokio::select! {
        biased;
        () = hang_up.notified() => {}
        () = copy(from_client, &mut to_server, is_cut.clone(), |_| {}) => {}
        () = copy(from_server, &mut to_client, is_cut, look_at_reply) => {}
    }
}

impl Relay {
    pub fn to(target: String) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (is_cut, loses_next_commit) = (watch::Sender::new(false), Arc::new(AtomicBool::new(false)));

        let (cut, loses) = (is_cut.subscribe(), loses_next_commit.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, target.clone(), cut.clone(), loses.clone()));
            }
        });
        Self {
            address,
            is_cut,
            loses_next_commit,
            _runtime: runtime,
        }
    }

    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    /// What was sent meanwhile arrives now, late.
    pub fn mend(&self) {
        self.is_cut.send_replace(false);
    }

    /// The next transaction that inserts a row in PostgreSQL is committed, but its connection ends before it hears so.
    pub fn lose_answer_to_next_commit(&self) {
        self.loses_next_commit.store(true, Ordering::SeqCst);
    }
}
