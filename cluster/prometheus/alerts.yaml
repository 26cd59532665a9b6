# Each cluster is one job, whose name begins with "petrel".
groups:
  - name: petrel
    rules:
      # It starts from `up`, so that it also fires when no node answers at all.
      - alert: PetrelNoLeader
        expr: count by (job) (up{job=~"petrel.*"}) unless on (job) petrel_has_leader == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} has no leader, and grants nothing'

      - alert: PetrelStateMismatch
        expr: increase(petrel_state_mismatches_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} found that the replicas differ'

      - alert: PetrelNoVoterToSpare
        expr: petrel_voters_linked <= floor(petrel_voters / 2) + 1 and petrel_voters > 1 and petrel_is_leader == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} stops if one more voter fails'

      - alert: PetrelNodeDown
        expr: up{job=~"petrel.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} gives no metrics'

      - alert: PetrelNodeCutOff
        expr: petrel_has_leader == 0 and on (job) petrel_is_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} does not hear the leader'

      # Nodes are scraped at different moments, so under load their present indexes always differ.
      - alert: PetrelNodeBehind
        expr: petrel_applied_index < on (job) group_left max by (job) (petrel_commit_index offset 2m)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} is more than two minutes behind'

      # Restarting each of five nodes in turn can change the leader five times.
      - alert: PetrelLeaderUnsteady
        expr: max by (job) (increase(petrel_leader_changes_total[15m])) > 6
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} keeps changing its leader'

      - alert: PetrelMemberWithoutVote
        expr: petrel_members > petrel_voters and petrel_is_leader == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} has a member that has not finished joining or leaving'

      - alert: PetrelNearLimit
        expr: |
          (
               label_replace(petrel_sessions, "name", "sessions", "", "")
            or label_replace(petrel_leases, "name", "leases", "", "")
            or label_replace(petrel_waiters, "name", "waiters", "", "")
            or label_replace(petrel_connections, "name", "connections", "", "")
          ) / petrel_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} is at {{ $value | humanizePercentage }} of the limit on {{ $labels.name }}'

      - alert: PetrelMemoryNearBudget
        expr: max by (job) (petrel_memory_used_bytes / petrel_memory_budget_bytes) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} has used {{ $value | humanizePercentage }} of its memory budget'

      # Work is refused as soon as it would not fit, so a full cluster can stay just below its budget.
      - alert: PetrelMemoryFull
        expr: max by (job) (petrel_memory_used_bytes / petrel_memory_budget_bytes) > 0.98
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} has filled its memory budget, and refuses new work'

      # A leader may keep 256 MiB of log for a follower, and LevelDB needs room to compact.
      - alert: PetrelDiskLow
        expr: petrel_disk_free_bytes < 0.1 * petrel_disk_size_bytes or petrel_disk_free_bytes < 512 * 1024 * 1024
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left, and stops when it is full'

      - alert: PetrelCertificateExpiring
        expr: petrel_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        labels: { severity: warning }
        annotations:
          summary: 'The certificate of {{ $labels.instance }} has less than three weeks left'

  # Only the leader serves these gauges. Each rule looks back one minute, so that a change of leader does not reset it.
  - name: petrel-work
    rules:
      # A rate is meant to make requests wait, possibly for hours. An election that has a leader never counts as stalled.
      - alert: PetrelQueueStuck
        expr: max by (job, session) (max_over_time(petrel_session_stalled_seconds{session!~"rate/.*"}[1m])) > 5 * 60
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The queue of {{ $labels.session }} has not moved for more than 5 minutes'
          description: Run "petrel top" to find the session and its holder, and "petrel why" to see what blocks the waiters.

      # The gauge leaves out elections, and grants for which nobody waits. A holder of a rate blocks nobody.
      - alert: PetrelLongHold
        expr: max by (job, session) (max_over_time(petrel_session_blocking_hold_seconds{session!~"rate/.*"}[1m])) > 60 * 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A grant of {{ $labels.session }} has been held for more than an hour, and others are waiting'
          description: Run "petrel top" to find the holder. If it has hung, stop it or use "petrel session release".

      - alert: PetrelIncidentsOpen
        expr: max by (job, workflow) (max_over_time(petrel_open_incidents[1m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The workflow {{ $labels.workflow }} has open incidents: {{ $value }}'
          description: Run "petrel incident list" to read the causes. Then retry, complete or fail each incident.

      - alert: PetrelMessagesParked
        expr: max by (job, group) (max_over_time(petrel_parked_messages[1m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The group {{ $labels.group }} has parked messages: {{ $value }}'
          description: Run "petrel group parked GROUP" to read the causes. Then resend or discard the messages.

      - alert: PetrelScheduleFailing
        expr: max by (job, workflow) (max_over_time(petrel_failing_schedules[1m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A schedule cannot start the workflow {{ $labels.workflow }}'
          description: Run "petrel schedule list" to find the schedule, and "petrel schedule show NAME" to read the cause.
