# Installs or upgrades drowsyd on a fleet, in batches. See docs/fleet.md.
#   ansible-playbook -i fleet.ini deploy/rollout.yml -e drowsyd_deb=$PWD/dist/drowsyd_0.4.1_arm64.deb
- name: Roll out drowsyd
  hosts: "{{ drowsyd_hosts | default('all') }}"
  become: true
  gather_facts: false
  serial: "{{ drowsyd_batches | default([1, '10%', '25%']) }}"
  max_fail_percentage: "{{ drowsyd_max_fail_percent | default(0) }}"
  vars:
    cache_directory: /var/cache/drowsyd
    store_path: "{{ drowsyd_store | default('/var/lib/drowsyd/events.db') }}"
    apt_install: >-
      apt-get install --yes --no-install-recommends --allow-downgrades --reinstall
      --option Dpkg::Options::=--force-confold --option DPkg::Lock::Timeout=120
  environment:
    DEBIAN_FRONTEND: noninteractive
  tasks:
    # An unreachable device is usually in a parked vehicle. It is skipped, and the next run updates it.
    - name: Query the package status
      ansible.builtin.command: dpkg-query --show --showformat=${db:Status-Status} drowsyd
      args:
        expand_argument_vars: false
      register: package_status
      changed_when: false
      failed_when: false
      ignore_unreachable: true

    - name: Skip an unreachable device
      ansible.builtin.meta: end_host
      when: package_status.unreachable | default(false)

    - name: Record that the device is reachable
      ansible.builtin.set_fact:
        drowsyd_is_reachable: true

    # The file `pending` marks a roll-out that a power loss interrupted. Its backup is still valid.
    - name: Back up the package, the settings and the store
      ansible.builtin.shell: |
        set -eu
        mkdir -p -m 700 {{ cache_directory }}
        cd {{ cache_directory }}
        if [ -e pending ]; then echo resumed; exit; fi
        rm -rf settings previous.deb store.db
        if [ -d /etc/drowsyd ]; then cp -a /etc/drowsyd settings; fi
        {% if package_status.stdout == 'installed' %}
        if [ "$(dpkg-deb --field installed.deb Version)" = "$(dpkg-query --show --showformat='${Version}' drowsyd)" ]; then
          ln installed.deb previous.deb
        else
          command -v dpkg-repack || apt-get install --yes dpkg-repack
          dpkg-repack --deb-option=-Znone drowsyd
          mv drowsyd_*.deb installed.deb
          ln installed.deb previous.deb
        fi
        {% endif %}
        {% if drowsyd_deb is defined %}
        # A new release may convert the store to a format that the old one cannot open.
        if [ -s {{ store_path | quote }} ]; then
          python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1], 60).backup(sqlite3.connect("store.db"))' {{ store_path | quote }}
        fi
        {% endif %}
        sync
        touch pending
      register: backup
      changed_when: false

    - name: Upgrade, or roll back
      block:
        - name: Copy the package
          ansible.builtin.copy:
            src: "{{ drowsyd_deb }}"
            dest: "{{ cache_directory }}/installed.deb"
            mode: "0644"
          register: package
          when: drowsyd_deb is defined

        # The package lists cost mobile data, so they are fetched only if a new dependency needs them.
        - name: Install the package
          ansible.builtin.shell: >-
            {{ apt_install }} {{ cache_directory }}/installed.deb
            || { apt-get update && {{ apt_install }} {{ cache_directory }}/installed.deb; }
          register: installation
          changed_when: true
          when: >-
            drowsyd_deb is defined
            and (package is changed or package_status.stdout != 'installed' or 'resumed' in backup.stdout)

        - name: Create the settings and model directories
          ansible.builtin.file:
            path: "{{ item }}"
            state: directory
            mode: "0755"
          loop: [/etc/drowsyd/conf.d, /etc/drowsyd/model]

        - name: Write the settings
          ansible.builtin.template:
            src: "{{ drowsyd_config }}"
            dest: /etc/drowsyd/conf.d/50-fleet.toml
            group: drowsyd
            mode: "0640"
          diff: false # they may hold a password
          register: settings
          when: drowsyd_config is defined

        - name: Copy the model
          ansible.builtin.copy:
            src: "{{ drowsyd_model }}{{ '/' if drowsyd_model is directory else '' }}"
            dest: /etc/drowsyd/model/{{ '' if drowsyd_model is directory else 'model.onnx' }}
            mode: "0644"
          register: model
          when: drowsyd_model | default('') != ''

        - name: Select the model
          ansible.builtin.copy:
            content: |
              [model]
              path = "{{ '' if drowsyd_model == '' else '../model' if drowsyd_model is directory else '../model/model.onnx' }}"
            dest: /etc/drowsyd/conf.d/40-model.toml
            mode: "0644"
          register: model_selection
          when: drowsyd_model is defined

        - name: Restart the service
          ansible.builtin.shell: drowsyd config check && systemctl enable drowsyd && systemctl restart drowsyd
          changed_when: true
          when: "'resumed' in backup.stdout or [installation, settings, model, model_selection] | select('changed') | list | length > 0"

        - name: Check the health of the new version
          ansible.builtin.import_tasks: health.yml

        - name: Mark the roll-out as complete
          ansible.builtin.file:
            path: "{{ cache_directory }}/{{ item }}"
            state: absent
          loop: [pending, store.db]
          changed_when: false
      rescue:
        - name: Record the error
          ansible.builtin.set_fact:
            error_message: "{{ ansible_failed_task.name }}: {{ ansible_failed_result.stderr | default('', true) or ansible_failed_result.stdout | default('', true) or ansible_failed_result.msg | default('') }}"

        # Without a previous version, the new package stays installed so that it plays the fault tone.
        - name: Restore the previous version
          ansible.builtin.shell: |
            set -eu
            cd {{ cache_directory }}
            if [ -e previous.deb ]; then
              rm -rf /etc/drowsyd
              cp -a settings /etc/drowsyd
              if ! cmp --silent previous.deb installed.deb; then
                {{ apt_install }} ./previous.deb
                ln -f previous.deb installed.deb
              fi
              # The format version of the store, PRAGMA user_version, is in the four bytes at offset 60.
              store={{ store_path | quote }}
              if [ -s store.db ] && [ -s "$store" ] && ! cmp --silent -i 60 -n 4 store.db "$store"; then
                systemctl stop drowsyd
                mv "$store" "${store%.db}-newer-$(date +%s).db"
                rm -f "$store-journal"
                install -o drowsyd -g drowsyd -m 640 store.db "$store"
              fi
              systemctl restart drowsyd
            fi
            rm -f pending store.db
          changed_when: true

        - name: Check the health of the previous version
          ansible.builtin.import_tasks: health.yml
          when: package_status.stdout == 'installed'

        - name: Mark the device as failed
          ansible.builtin.fail:
            msg: "{{ 'The previous version is back.' if package_status.stdout == 'installed' else 'There is no previous version.' }} {{ error_message }}"

# `all` makes this play run under --limit, and `localhost` makes it run with an empty inventory.
- name: Check the result
  hosts: all,localhost
  gather_facts: false
  tasks:
    - name: Fail if no device was reached
      ansible.builtin.fail:
        msg: No device was reached. Check the inventory, drowsyd_hosts, the network and the SSH login.
      run_once: true
      when: groups.all | map('extract', hostvars) | selectattr('drowsyd_is_reachable', 'defined') | length == 0
