//! A sampler as an asynchronous stream.

use std::fs;
use std::time::Duration;

use perfev::sample::RecordStream;
use perfev::{ErrorKind, SampleFlag};
use perfev_testkit::{Feature, Pages, isolated, require};
use tokio::time::timeout;

use crate::support::*;

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().unwrap().block_on(work)
}

pub async fn addresses(stream: &mut RecordStream) -> Vec<u64> {
    let mut records = Vec::new();
    while let Some(item) = stream.next_record().await {
        records.push(item.unwrap().1);
    }
    records
        .iter()
        .flat_map(|owned| address(owned.record()))
        .collect()
}

#[test]
fn a_spawned_task_reads_to_the_targets_end_without_any_new_thread() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    isolated(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let worker = Worker::new();
        let before = threads();
        let mut builder = faults();
        builder.target(worker.target()).enabled(true);
        let sampler = builder.build_sampler(16 << 10).unwrap();
        let (delivered, stream) = block_on(async {
            let mut stream = sampler.into_stream().unwrap();
            worker.touch(1);
            stream.next_record().await.unwrap().unwrap();
            assert_eq!(threads(), before);

            worker.start(|| (0..50).for_each(|_| Pages::new(100).touch()));
            worker.dismiss();
            // Spawning takes a future that is `Send`.
            let reader = tokio::spawn(async { (1 + addresses(&mut stream).await.len(), stream) });
            reader.await.unwrap()
        });
        let sampler = stream.sampler();
        assert!(produced(sampler) > 5000);
        assert_eq!(
            delivered as u64 + sampler.lost().unwrap(),
            produced(sampler)
        );
    });
}

#[test]
fn a_stopped_merged_stream_ends_after_its_last_record() {
    require!(PerfEvents);
    let workers = Worker::spread(2);
    let sampler = faults()
        .target(all_of(&workers))
        .build_sampler(RING)
        .unwrap();
    block_on(async {
        let mut stream = sampler.into_merged_stream().unwrap();
        // Cancelled, since nothing comes before it is enabled.
        assert!(
            timeout(Duration::from_millis(5), stream.next_record())
                .await
                .is_err()
        );
        stream.enable().unwrap();
        let turns: Vec<_> = workers.iter().cycle().take(6).map(|w| w.touch(5)).collect();
        let expected: Vec<_> = turns.iter().flat_map(|pages| each_page(pages)).collect();

        stream.sampler().stopper().stop();
        let mut found = addresses(&mut stream).await;
        found.retain(|address| expected.contains(address));
        assert_eq!(found, expected);
        assert!(stream.next_record().await.is_none());
    });
}

#[test]
fn a_stream_outside_a_runtime_is_an_error() {
    fn is_a_send_stream<T: futures_core::Stream + Send + Unpin + 'static>(_: &perfev::Result<T>) {}
    require!(PerfEvents);
    let result = faults().build_sampler(0).unwrap().into_stream();
    is_a_send_stream(&result);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_stream_pauses_and_changes_its_period_like_a_sampler() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    let worker = Worker::new();
    let mut builder = faults();
    builder.sample_period(10).sample(SampleFlag::PERIOD);
    let builder = builder.target(worker.target()).enabled(true);
    let sampler = builder.build_sampler(RING).unwrap();
    block_on(async {
        let mut stream = sampler.into_stream().unwrap();
        stream.pause().unwrap();
        worker.touch(100);
        stream.resume().unwrap();
        worker.touch(100);
        stream.disable().unwrap();
        let (lost, all) = (
            stream.sampler().lost().unwrap(),
            produced(stream.sampler()) / 10,
        );
        assert!(lost >= 10 && all >= lost + 10);

        let announcements = 1;
        // They all leave the ring at once, but each is decoded only as it is taken.
        for _ in 0..announcements + all - lost {
            assert!(stream.set_period(0, 50).is_err());
            stream.next_record().await.unwrap().unwrap();
        }
        stream.set_period(0, 50).unwrap();
        let error = stream.read_aux(|_| ()).unwrap_err();
        assert!(error.to_string().contains("aux_bytes"), "{error}");
        let error = stream.snapshot_aux(|_| ()).unwrap_err();
        assert!(error.to_string().contains("aux_snapshot_bytes"), "{error}");
    });
}
