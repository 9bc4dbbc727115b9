# Run with `promtool test rules alerts_test.yaml`. Each alert is silent at 30 minutes, and fires at 60.
# A test's name starts with its alert's.
rule_files: [alerts.yaml]
evaluation_interval: 4m # quicker than the usual 1m, and a rule still sees its last alerts
tests:
  - name: PetDown when the last replica goes, beside a job that stays
    interval: 4m
    input_series:
      - series: 'pet_registry_up{job="pet",instance="a"}'
        values: 1+0x2 stale
      - series: 'pet_registry_up{job="pet",instance="b"}'
        values: 1+0x12 stale _x370 1+0x2
      - series: 'up{job="pet",instance="b"}'
        values: 1+0x12 0+0x370 1+0x2
      - series: 'pet_registry_up{job="staging"}'
        values: 1+0x386
    alert_rule_test:
      - {alertname: PetDown, eval_time: 30m, exp_alerts: []}
      - alertname: PetDown
        eval_time: 60m
        exp_alerts: &down
          - exp_labels: {job: pet, severity: critical}
            exp_annotations: &unreachable
              summary: No replica can be scraped. The service is down, or Prometheus lacks its address or key.
      - {alertname: PetDown, eval_time: 1520m, exp_alerts: *down}
      - {alertname: PetDown, eval_time: 1540m, exp_alerts: []}
  - name: PetDown once, when the only job loses its targets
    interval: 1m
    input_series:
      - series: 'pet_registry_up{job="pet"}'
        values: 1+0x50 stale
    alert_rule_test:
      - {alertname: PetDown, eval_time: 30m, exp_alerts: []}
      - {alertname: PetDown, eval_time: 60m, exp_alerts: *down}
  - name: PetDown when there never was a target
    alert_rule_test:
      - alertname: PetDown
        eval_time: 60m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *unreachable}
  - name: PetErrors
    interval: 1m
    input_series:
      - series: 'pet_requests_total{job="pet",status="200"}'
        values: 0+100x60
      - series: 'pet_requests_total{job="pet",status="503"}'
        values: 0+0x30 10+10x29
    alert_rule_test:
      - {alertname: PetErrors, eval_time: 30m, exp_alerts: []}
      - alertname: PetErrors
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, severity: critical}
            exp_annotations:
              summary: Over 1% of requests fail. Look for overload, a model that does not load, or a full decision log.
  - name: PetSlow
    interval: 1m
    input_series:
      - series: 'pet_request_seconds_bucket{job="pet",route="/invocations",le="1.0"}'
        values: 0+100x30 3050+50x29
      - series: 'pet_request_seconds_bucket{job="pet",route="/invocations",le="2.5"}'
        values: 0+100x60
      - series: 'pet_request_seconds_bucket{job="pet",route="/invocations",le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - {alertname: PetSlow, eval_time: 30m, exp_alerts: []}
      - alertname: PetSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, route: /invocations, severity: warning}
            exp_annotations:
              summary: Over 1% of the requests to /invocations take more than a second.
  - name: PetRecordsLost
    interval: 1m
    input_series:
      - series: 'pet_lost_records_total{job="pet",model="loans"}'
        values: _x50 3+0x10
    alert_rule_test:
      - {alertname: PetRecordsLost, eval_time: 30m, exp_alerts: []}
      - alertname: PetRecordsLost
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, severity: critical}
            exp_annotations:
              summary: Decisions of loans were answered but not logged. Check the decision log's disk.
  - name: PetRegistryDown
    interval: 1m
    input_series:
      - series: 'pet_registry_up{job="pet"}'
        values: 1+0x10 0+0x3 1+0x20 0+0x25
    alert_rule_test:
      - {alertname: PetRegistryDown, eval_time: 30m, exp_alerts: []}
      - alertname: PetRegistryDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, severity: warning}
            exp_annotations:
              summary: The registry does not answer, so promotions, rollbacks and canaries are not followed.
  - name: PetCacheUnwritable
    interval: 1m
    input_series:
      - series: 'pet_cache_writable{job="pet"}'
        values: 1+0x30 0+0x30
    alert_rule_test:
      - {alertname: PetCacheUnwritable, eval_time: 30m, exp_alerts: []}
      - alertname: PetCacheUnwritable
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, severity: warning}
            exp_annotations:
              summary: Copies of models cannot be written, so a restart needs the registry.
  - name: PetReloadFailing
    interval: 1m
    input_series:
      - series: 'pet_reload_failing{job="pet",model="loans",alias="champion"}'
        values: 0+0x30 1+0x30
    alert_rule_test:
      - {alertname: PetReloadFailing, eval_time: 30m, exp_alerts: []}
      - alertname: PetReloadFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, alias: champion, severity: critical}
            exp_annotations:
              summary: loans@champion names a version that does not load, so an older one answers.
  - name: PetReplicasDisagree
    interval: 1m
    input_series:
      - series: 'pet_live_version{job="pet",instance="a",model="loans",alias="champion"}'
        values: 1+0x10 2+0x20 3+0x30
      - series: 'pet_live_version{job="pet",instance="b",model="loans",alias="champion"}'
        values: 1+0x11 2+0x50
    alert_rule_test:
      - {alertname: PetReplicasDisagree, eval_time: 30m, exp_alerts: []}
      - alertname: PetReplicasDisagree
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, alias: champion, severity: warning}
            exp_annotations:
              summary: Replicas answer loans@champion with different versions.
  - name: PetCanaryNotLoaded
    interval: 1m
    input_series:
      - series: 'pet_canary_loaded{job="pet",model="loans"}'
        values: 0 1+0x30 0+0x30
    alert_rule_test:
      - {alertname: PetCanaryNotLoaded, eval_time: 30m, exp_alerts: []}
      - alertname: PetCanaryNotLoaded
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, severity: warning}
            exp_annotations:
              summary: The canary of loans is not loaded, so the champion answers its requests.
  - name: PetUnseenCategories
    interval: 1m
    input_series:
      - series: 'pet_rows_total{job="pet",model="loans"}'
        values: 0+100x60
      - series: 'pet_unseen_values_total{job="pet",model="loans",feature="region"}'
        values: 0+1x30 130+100x29
    alert_rule_test:
      - {alertname: PetUnseenCategories, eval_time: 30m, exp_alerts: []}
      - alertname: PetUnseenCategories
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, feature: region, severity: warning}
            exp_annotations:
              summary: Over 20% of rows have a category of region that loans never saw. Check that feed.
  - name: PetValuesOutOfRange
    interval: 1m
    input_series:
      - series: 'pet_rows_total{job="pet",model="loans"}'
        values: 0+100x60
      - series: 'pet_out_of_range_values_total{job="pet",model="loans",feature="amount"}'
        values: 0+1x30 130+100x29
      - series: 'pet_rows_total{job="pet",model="quiet"}'
        values: 0+1x60
      - series: 'pet_out_of_range_values_total{job="pet",model="quiet",feature="amount"}'
        values: 0+1x60
    alert_rule_test:
      - {alertname: PetValuesOutOfRange, eval_time: 30m, exp_alerts: []}
      - alertname: PetValuesOutOfRange
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: pet, model: loans, feature: amount, severity: warning}
            exp_annotations:
              summary: Over 20% of rows have amount far outside the training range of loans. Check its units.
  - name: PetFeedGoneBlank
    interval: 1m
    input_series:
      - series: 'pet_rows_total{job="pet",model="loans"}'
        values: 0+100x60
      - series: 'pet_missing_values_total{job="pet",model="loans",feature="income"}'
        values: 0+5x30 250+100x29
      - series: 'pet_missing_values_total{job="pet",model="loans",feature="mostly_blank"}'
        values: 0+95x60
    alert_rule_test:
      - {alertname: PetFeedGoneBlank, eval_time: 30m, exp_alerts: []}
      - alertname: PetFeedGoneBlank
        eval_time: 60m
        exp_alerts: &blank
          - exp_labels: {job: pet, model: loans, feature: income, severity: warning}
            exp_annotations:
              summary: income is now missing from over 90% of the rows for loans. Check that feed.
  - name: PetFeedGoneBlank past its own baseline, a trickle and a pause, until the feed is mended
    interval: 5m
    input_series:
      - series: 'pet_live_version{job="pet",model="loans",alias="champion"}'
        values: 1+0x108
      - series: 'pet_rows_total{job="pet",model="loans"}'
        values: 0+500x48 24001+1x11 24012+0x23 24512+500x11 30012+0x11
      - series: 'pet_missing_values_total{job="pet",model="loans",feature="income"}'
        values: 0+0x11 0+500x36 18001+1x11 18012+0x47
    alert_rule_test:
      - {alertname: PetFeedGoneBlank, eval_time: 4h, exp_alerts: *blank}
      - {alertname: PetFeedGoneBlank, eval_time: 5h, exp_alerts: *blank}
      - {alertname: PetFeedGoneBlank, eval_time: 7h, exp_alerts: *blank}
      - {alertname: PetFeedGoneBlank, eval_time: 8h, exp_alerts: []}
      - {alertname: PetFeedGoneBlank, eval_time: 9h, exp_alerts: []}
  - name: PetFeedGoneBlank until the model is withdrawn
    interval: 1m
    input_series:
      - series: 'pet_live_version{job="pet",model="loans",alias="champion"}'
        values: 1+0x60 stale
      - series: 'pet_rows_total{job="pet",model="loans"}'
        values: 0+100x60 6000+0x70
      - series: 'pet_missing_values_total{job="pet",model="loans",feature="income"}'
        values: 0+0x29 0+100x30 3000+0x70
    alert_rule_test:
      - {alertname: PetFeedGoneBlank, eval_time: 60m, exp_alerts: *blank}
      - {alertname: PetFeedGoneBlank, eval_time: 130m, exp_alerts: []}
