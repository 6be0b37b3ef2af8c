# Scrapes every daemon of one cluster, whose masters list them. Put in the --http address of each
# master, and lay the cluster's token beside this file. Under TLS, use https and add a tls_config
# beside each authorization.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: gradwell
    authorization: {type: Bearer, credentials_file: token}
    http_sd_configs:
      - url: http://127.0.0.1:7080/api/targets
        refresh_interval: 15s
        authorization: {type: Bearer, credentials_file: token}
