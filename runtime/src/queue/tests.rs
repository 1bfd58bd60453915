use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn settings() -> Settings {
    Settings {
        concurrency: 2,
        spacing: Duration::ZERO,
        working: Arc::default(),
        jitter: Jitter::new(0),
        depth: Gauge::default(),
    }
}

/// Each reconcile takes a second. The namespace is the lane, and the name says how it ends.
#[derive(Default)]
struct Slow {
    starts: Mutex<Vec<(Key, Instant)>>,
}

impl Worker for Slow {
    type Memory = ();

    fn lane(&self, key: &Key) -> String {
        key.namespace.clone()
    }

    async fn work(&self, key: &Key, (): &mut ()) -> Next {
        self.starts.lock().push((key.clone(), Instant::now()));
        sleep(SECOND).await;
        match key.name.as_str() {
            "fails" => Next::Retry,
            "panics" => panic!("as the test asks"),
            _ => Next::Rest,
        }
    }
}

impl Slow {
    fn start(settings: Settings) -> (Arc<Queue>, Arc<Self>) {
        let (queue, worker) = (Arc::new(Queue::default()), Arc::new(Self::default()));
        tokio::spawn(queue.clone().run(worker.clone(), settings));
        (queue, worker)
    }

    fn count(&self) -> usize {
        self.starts.lock().len()
    }
}

#[tokio::test(start_paused = true)]
async fn any_number_of_wakes_or_nudges_during_a_reconcile_cause_one_more_after_it() {
    for signal in [Queue::wake, Queue::nudge] {
        let (queue, worker) = Slow::start(settings());
        for _ in 0..5 {
            signal(&queue, Key::new("a", "m"));
            sleep(SECOND / 10).await;
        }
        sleep(60 * SECOND).await;
        let starts = worker.starts.lock();
        assert_eq!((starts.len(), starts[1].1 - starts[0].1), (2, SECOND));
        assert!(queue.state.lock().active.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_lane_shows_as_depth_and_holds_up_no_other() {
    let settings = settings();
    let (queue, worker) = Slow::start(settings.clone());
    for number in 0..5 {
        queue.wake(Key::new("busy", &number.to_string()));
    }
    queue.wake(Key::new("other", "m"));
    sleep(SECOND / 2).await;
    assert_eq!((worker.count(), settings.depth.get()), (3, 3));
    sleep(3 * SECOND).await;
    assert_eq!((worker.count(), settings.depth.get()), (6, 0));
}

#[tokio::test(start_paused = true)]
async fn retries_slow_down_and_only_a_wake_cuts_one_short() {
    let (queue, worker) = Slow::start(settings());
    let key = || Key::new("a", "fails");
    queue.wake(key());
    while worker.count() < 12 {
        sleep(SECOND / 10).await;
    }
    sleep(2 * SECOND).await;
    queue.nudge(key());
    sleep(10 * SECOND).await;
    assert_eq!(worker.count(), 12);
    queue.wake(key());
    sleep(SECOND / 10).await;
    assert_eq!(worker.count(), 13);
    sleep(31 * SECOND).await;
    assert_eq!(worker.count(), 14);
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_the_reconciles_under_way_and_lets_no_other_begin() {
    let settings = settings();
    let (queue, worker) = Slow::start(settings.clone());
    for name in ["1", "2", "3"] {
        queue.wake(Key::new("a", name));
    }
    let started = Instant::now();
    sleep(SECOND / 2).await;
    let _stopped = settings.working.write().await;
    assert_eq!(started.elapsed(), SECOND);
    sleep(60 * SECOND).await;
    assert_eq!(worker.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn spacing_keeps_two_reconciles_of_one_object_apart() {
    let spacing = 5 * SECOND;
    let (queue, worker) = Slow::start(Settings {
        spacing,
        ..settings()
    });
    for _ in 0..2 {
        queue.wake(Key::new("a", "m"));
        sleep(4 * SECOND).await;
    }
    let starts = worker.starts.lock();
    assert_eq!(starts[1].1 - starts[0].1, spacing);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_panics_ends_the_queue() {
    let queue = Arc::new(Queue::default());
    queue.wake(Key::new("a", "panics"));
    assert!(
        queue
            .run(Arc::new(Slow::default()), settings())
            .await
            .is_panic()
    );
}

/// Copies a number, and rests at once: the next wake comes just as its task is ending.
struct Echo {
    given: AtomicU64,
    echoed: watch::Sender<u64>,
}

impl Worker for Echo {
    type Memory = ();

    fn lane(&self, _: &Key) -> String {
        String::new()
    }

    async fn work(&self, _: &Key, (): &mut ()) -> Next {
        self.echoed.send_replace(self.given.load(Ordering::SeqCst));
        Next::Rest
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_wake_is_lost_between_threads() {
    let (echoed, mut echoes) = watch::channel(0);
    let worker = Arc::new(Echo {
        given: 0.into(),
        echoed,
    });
    let queue = Arc::new(Queue::default());
    tokio::spawn(queue.clone().run(worker.clone(), settings()));
    for number in 1..=5000 {
        worker.given.store(number, Ordering::SeqCst);
        queue.wake(Key::new("a", "m"));
        let echo = timeout(60 * SECOND, echoes.wait_for(|echo| *echo == number)).await;
        assert!(echo.is_ok(), "wake {number} was lost");
    }
}
