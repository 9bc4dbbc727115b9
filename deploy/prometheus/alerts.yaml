# Alert rules for petserve. The thresholds are starting points; see docs/deployment.md.
groups:
  - name: petserve
    rules:
      - alert: PetDown
        # A job that stopped reporting, for a day or while it has targets; or else no job at all.
        expr: |
          group by (job) (
            last_over_time(pet_registry_up[1d]) or (ALERTS{alertname="PetDown"} and on (job) up)
          )
          unless on (job) pet_registry_up
          or on () absent(pet_registry_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica can be scraped. The service is down, or Prometheus lacks its address or key."
      - alert: PetErrors
        expr: |
          sum by (job) (rate(pet_requests_total{status=~"5.."}[5m]))
            / sum by (job) (rate(pet_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of requests fail. Look for overload, a model that does not load, or a full decision log."
      - alert: PetSlow
        expr: histogram_quantile(0.99, sum by (job, route, le) (rate(pet_request_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.route }} take more than a second."
      - alert: PetRecordsLost
        # A counter appears with its first loss, which `increase` does not see.
        expr: |
          sum by (job, model) (
            increase(pet_lost_records_total[15m]) > 0
            or (pet_lost_records_total > 0 unless pet_lost_records_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "Decisions of {{ $labels.model }} were answered but not logged. Check the decision log's disk."
      - alert: PetRegistryDown
        expr: min by (job) (pet_registry_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The registry does not answer, so promotions, rollbacks and canaries are not followed."
      - alert: PetCacheUnwritable
        expr: min by (job) (pet_cache_writable) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Copies of models cannot be written, so a restart needs the registry."
      - alert: PetReloadFailing
        expr: max by (job, model, alias) (pet_reload_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }}@{{ $labels.alias }} names a version that does not load, so an older one answers."
      - alert: PetReplicasDisagree
        expr: max by (job, model, alias) (pet_live_version) > min by (job, model, alias) (pet_live_version)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replicas answer {{ $labels.model }}@{{ $labels.alias }} with different versions."
      - alert: PetCanaryNotLoaded
        expr: min by (job, model) (pet_canary_loaded) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The canary of {{ $labels.model }} is not loaded, so the champion answers its requests."
      - alert: PetUnseenCategories
        expr: |
          sum by (job, model, feature) (increase(pet_unseen_values_total[15m]))
            / on (job, model) group_left ()
            (sum by (job, model) (increase(pet_rows_total[15m])) > 500) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 20% of rows have a category of {{ $labels.feature }} that {{ $labels.model }} never saw. Check that feed."
      - alert: PetValuesOutOfRange
        expr: |
          sum by (job, model, feature) (increase(pet_out_of_range_values_total[15m]))
            / on (job, model) group_left ()
            (sum by (job, model) (increase(pet_rows_total[15m])) > 500) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 20% of rows have {{ $labels.feature }} far outside the training range of {{ $labels.model }}. Check its units."
      - alert: PetFeedGoneBlank
        # A blank feed soon becomes its own baseline, so only the first part compares with the past.
        # The second holds the alert while rows are blank, and the third while a served model gets none.
        expr: |
          sum by (job, model, feature) (increase(pet_missing_values_total[15m]))
            / on (job, model) group_left ()
            (sum by (job, model) (increase(pet_rows_total[15m])) > 500) > 0.9
          unless
          sum by (job, model, feature) (increase(pet_missing_values_total[1d] offset 15m))
            / on (job, model) group_left ()
            sum by (job, model) (increase(pet_rows_total[1d] offset 15m)) > 0.5

          or
          sum by (job, model, feature) (increase(pet_missing_values_total[15m]))
            / on (job, model) group_left ()
            sum by (job, model) (increase(pet_rows_total[15m])) > 0.9
          and on (job, model, feature)
          last_over_time(ALERTS{alertname="PetFeedGoneBlank", alertstate="firing"}[7d])

          or
          group by (job, model, feature) (ALERTS{alertname="PetFeedGoneBlank", alertstate="firing"})
          and on (job, model) last_over_time(pet_live_version[1h])
          unless on (job, model) increase(pet_rows_total[15m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feature }} is now missing from over 90% of the rows for {{ $labels.model }}. Check that feed."
