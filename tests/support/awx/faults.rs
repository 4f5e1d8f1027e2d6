//! Ways for a request to go wrong on its way in or out, and holds that stop one at a chosen step.
//!
//! Each takes a method, or `*`, and any part of the path and query. The oldest rule that matches wins.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::sync::CancellationToken;

use super::http::{Reply, Request, reason_phrase};
use super::{FakeAwx, Shared, forward, patience, routes};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answer with this status and do nothing: a proxy's HTML page from 500 up, and AWX's JSON below.
    Status(u16),
    /// Answer with exactly this, as the controller itself, and do nothing.
    Json(u16, Value),
    /// Act, then answer with this status, like a proxy that gave up waiting.
    ActThenStatus(u16),
    /// Answer in the controller's place, as a proxy does, and do nothing.
    Proxy(Reply),
    /// Act, then have a proxy replace the answer.
    ActThenProxy(Reply),
    /// Like `Proxy`, with an answer that depends on the request.
    Computed(fn(&Request) -> Reply),
    /// Act at once, and answer after this long.
    ActThenDelay(Duration),
    /// Wait, then go on as usual, even if the client has left.
    Delay(Duration),
    /// Neither act nor answer. `clear_faults` closes the connection.
    Stall,
    /// Close the connection without acting.
    Drop,
    /// Act, then close the connection instead of answering.
    ActThenDrop,
}

struct Rule {
    method: String,
    part: String,
    fault: Fault,
    remaining: usize,
}

/// The server's end of a [`Hold`].
struct Trap {
    method: String,
    part: String,
    after_acting: bool,
    arrived: mpsc::Sender<Request>,
    released: oneshot::Receiver<()>,
}

/// Chooses the fault for a request that is to get one.
type Draw = fn(&mut fastrand::Rng, &Request) -> Fault;

struct Flakiness {
    random: fastrand::Rng,
    share: f64,
    draw: Draw,
}

#[derive(Default)]
pub struct Faults {
    rules: Vec<Rule>,
    traps: Vec<Trap>,
    flaky: Option<Flakiness>,
    injected: usize,
    /// Requests that a `Delay` is keeping from the controller.
    delayed: usize,
    cleared: CancellationToken,
}

impl Faults {
    fn take_trap(&mut self, request: &Request) -> Option<Trap> {
        self.traps
            .retain_mut(|trap| trap.released.try_recv() == Err(TryRecvError::Empty));
        let index = self
            .traps
            .iter()
            .position(|trap| request.matches(&trap.method, &trap.part))?;
        Some(self.traps.remove(index))
    }

    fn take_fault(&mut self, request: &Request) -> Option<Fault> {
        let applies = |rule: &&mut Rule| rule.remaining > 0 && request.matches(&rule.method, &rule.part);
        if let Some(rule) = self.rules.iter_mut().find(applies) {
            rule.remaining -= 1;
            return Some(rule.fault.clone());
        }
        let Flakiness { random, share, draw } = self.flaky.as_mut()?;
        (random.f64() < *share).then(|| draw(random, request))
    }
}

/// Logs a request and takes it through any hold or fault. With no reply, the connection is to be closed.
pub(super) async fn deliver(shared: &Shared, request: Request) -> Option<Reply> {
    let (trap, fault, cleared) = {
        let mut faults = shared.faults.lock();
        let trap = faults.take_trap(&request);
        let fault = if trap.is_some() {
            None
        } else {
            faults.take_fault(&request)
        };
        faults.injected += usize::from(fault.is_some());
        faults.delayed += usize::from(matches!(fault, Some(Fault::Delay(_))));
        (trap, fault, faults.cleared.clone())
    };
    shared.log.lock().push(request.clone());
    let act = async || match &shared.upstream {
        Some(url) => forward::to(url, &request).await,
        None => routes::answer(&mut shared.state.lock(), &request),
    };

    if let Some(Trap {
        after_acting,
        arrived,
        released,
        ..
    }) = trap
    {
        let reply = if after_acting { Some(act().await) } else { None };
        arrived.send(request.clone()).ok()?;
        released.await.ok()?;
        return if after_acting { reply } else { Some(act().await) };
    }
    match fault {
        None => Some(act().await),
        Some(Fault::Status(status)) => Some(failure(status)),
        Some(Fault::Json(status, body)) => Some(Reply::json(status, body).signed_by_controller()),
        Some(Fault::Proxy(reply)) => Some(reply),
        Some(Fault::Computed(answer)) => Some(answer(&request)),
        Some(Fault::ActThenProxy(reply)) => {
            act().await;
            Some(reply)
        }
        Some(Fault::ActThenDelay(time)) => {
            let reply = act().await;
            tokio::time::sleep(time).await;
            Some(reply)
        }
        Some(Fault::ActThenStatus(status)) => {
            act().await;
            Some(failure(status))
        }
        Some(Fault::Delay(time)) => {
            tokio::time::sleep(time).await;
            let reply = act().await;
            shared.faults.lock().delayed -= 1;
            Some(reply)
        }
        Some(Fault::Stall) => {
            cleared.cancelled().await;
            None
        }
        Some(Fault::Drop) => None,
        Some(Fault::ActThenDrop) => {
            act().await;
            None
        }
    }
}

fn failure(status: u16) -> Reply {
    let own = match status {
        500.. => return Reply::proxy_page(status),
        401 => Reply::unauthorized(),
        403 => Reply::forbidden(),
        _ => Reply::detail(status, reason_phrase(status)),
    };
    own.signed_by_controller()
}

/// Stops one request. Dropping the hold closes that connection, and a request not yet acted on is lost.
#[must_use = "a hold ends when it is dropped"]
pub struct Hold {
    description: String,
    arrived: mpsc::Receiver<Request>,
    release: oneshot::Sender<()>,
}

impl Hold {
    /// Blocks until the request is being held.
    #[track_caller]
    pub fn wait(&self) -> Request {
        match self.arrived.recv_timeout(patience()) {
            Ok(request) => request,
            Err(_) => panic!("no request for {} arrived", self.description),
        }
    }

    /// Lets the held request go on, even if its client is dead, and returns once it has been acted on.
    pub fn release(self) {
        self.release.send(()).expect("the request is still held");
        // The server drops its end when it is done.
        while self.arrived.recv_timeout(patience()).is_ok() {}
    }
}

impl FakeAwx {
    /// Applies `fault` to the next `count` requests that match.
    pub fn fault_next(&self, count: usize, method: &str, part: &str, fault: Fault) {
        self.shared.faults.lock().rules.push(Rule {
            method: method.into(),
            part: part.into(),
            fault,
            remaining: count,
        });
    }

    /// Applies `fault` to every request that matches, until `clear_faults`.
    pub fn fault(&self, method: &str, part: &str, fault: Fault) {
        self.fault_next(usize::MAX, method, part, fault);
    }

    /// Gives this share of all requests, from 0 to 1, the fault that `draw` picks, until `clear_faults`.
    pub fn flaky(&self, seed: u64, share: f64, draw: Draw) {
        self.shared.faults.lock().flaky = Some(Flakiness {
            random: fastrand::Rng::with_seed(seed),
            share,
            draw,
        });
    }

    /// How many requests have met a fault.
    pub fn faults_injected(&self) -> usize {
        self.shared.faults.lock().injected
    }

    /// Whether a request is still on its way, so that the controller is yet to act on it.
    pub fn has_delayed_requests(&self) -> bool {
        self.shared.faults.lock().delayed > 0
    }

    /// Ends every fault, but no hold.
    pub fn clear_faults(&self) {
        let mut faults = self.shared.faults.lock();
        faults.rules.clear();
        faults.flaky = None;
        std::mem::take(&mut faults.cleared).cancel();
    }

    /// Holds the next request that matches before it is acted on.
    pub fn hold_before(&self, method: &str, part: &str) -> Hold {
        self.hold(method, part, false)
    }

    /// Acts on the next request that matches, and holds its reply.
    pub fn hold_after(&self, method: &str, part: &str) -> Hold {
        self.hold(method, part, true)
    }

    fn hold(&self, method: &str, part: &str, after_acting: bool) -> Hold {
        let (arrival, arrived) = mpsc::channel();
        let (release, released) = oneshot::channel();
        let trap = Trap {
            method: method.into(),
            part: part.into(),
            after_acting,
            arrived: arrival,
            released,
        };
        self.shared.faults.lock().traps.push(trap);
        Hold {
            description: format!("{method} {part}"),
            arrived,
            release,
        }
    }
}
