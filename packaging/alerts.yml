# Prometheus rules for Fanfare, for a scrape job named "fanfare". operations.md explains how to fix each problem.
groups:
  - name: fanfare
    rules:
      - alert: FanfareDown
        expr: up{job="fanfare"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. See `systemctl status fanfare`."

      - alert: FanfareDatabaseDown
        expr: fanfare_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database, or the disk is full. Sending waits until that is mended."

      - alert: FanfareCampaignStuck
        expr: max(fanfare_since_progress_seconds) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A campaign that should be sending has sent nothing for {{ $value | humanizeDuration }}. `fanfare campaign show` says why."

      - alert: FanfareCampaignHeld
        expr: max(fanfare_campaigns_held) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A campaign has stopped sending through a provider, which refuses its key or payload. Run `fanfare doctor`, fix the cause, and resume the campaign."

      - alert: FanfareLaneClosed
        expr: min by (app, provider) (fanfare_lane_open) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} is down, or is throttling {{ $labels.app }}. Sending continues by itself when that ends."

      - alert: FanfareThrottled
        expr: sum by (app, provider) (increase(fanfare_throttled_requests_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} keeps throttling {{ $labels.app }}. Lower the `rate` setting, or ask the provider for more quota."

      - alert: FanfareUnconfirmedSends
        expr: >
          sum by (app, provider) (increase(fanfare_sends_total{outcome="unconfirmed"}[10m]))
          > 10 + 0.01 * sum by (app, provider) (increase(fanfare_sends_total[10m]))
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of {{ $labels.app }}'s sends to {{ $labels.provider }} get no answer. Check the network and the proxy."

      - alert: FanfareMessagesLate
        expr: max(fanfare_longest_message_wait_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A single message, such as a one-time code, has waited for {{ $value | humanizeDuration }}. Run `fanfare doctor`."

      - alert: FanfareMessagesExpired
        expr: sum(increase(fanfare_expired_messages_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Single messages ran out of time before they could be sent. Run `fanfare doctor`, and check their `expires_at`."

      - alert: FanfareMessagesFailing
        expr: >
          sum by (app, provider) (increase(fanfare_message_sends_total{outcome="failed"}[10m]))
          > 10 + 0.5 * sum by (app, provider) (increase(fanfare_message_sends_total{outcome!="waiting"}[10m]))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} refuses most of {{ $labels.app }}'s single messages. `fanfare message ID` gives the reason for one."

      - alert: FanfareDeadLetters
        expr: sum(increase(fanfare_redis_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Entries in the Redis list were not valid messages, and were not sent. Each is in the list's `:dead` key, with its cause."

      - alert: FanfareReloadFailed
        expr: fanfare_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new settings and still uses the old ones. It might fail to start after a restart. Run `fanfare doctor`."

      - alert: FanfareWebhookGivenUp
        expr: increase(fanfare_webhooks_given_up_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Every attempt to post an event to the webhook failed. See `fanfare job list --state failed`."
