# Routing under which one incident pages once. Give the receivers your own integrations.
route:
  receiver: tickets
  # Not by alertname: when drift turns out to be broken input, the page is updated instead of a second one opened.
  group_by: [namespace, monitor]
  routes:
    - {matchers: [severity="critical"], receiver: pager}
receivers:
  - name: pager
  - name: tickets
inhibit_rules:
  # These are the same news as the page.
  - source_matchers: [severity="critical", alertname=~"Driftmon.*"]
    target_matchers: [alertname=~"DriftmonShifted|DriftmonFallingBehind|DriftmonUnaccepted"]
    equal: [namespace, monitor]
