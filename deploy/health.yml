# Part of rollout.yml. A healthy device analyses frames and has no fault. The minimum uptime
# excludes a crash loop.
- name: Wait until the device is healthy
  ansible.builtin.command: drowsyd status --json
  register: health
  changed_when: false
  retries: "{{ drowsyd_health_tries | default(12) }}"
  delay: 5
  until: >-
    health.rc == 0
    and (health.stdout | from_json).uptime_s >= 10
    and (health.stdout | from_json).rate_fps >= drowsyd_least_fps | default(5) | float
