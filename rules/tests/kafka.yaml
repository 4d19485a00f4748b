rule_files: [kafka]
tests:
  - name: an unhealthy partition keeps its name, and the sum is still right
    input: |
      kafka_cluster_partition_underminisr{topic="a",partition="0"} 0
      kafka_cluster_partition_underminisr{topic="a",partition="1"} 1
      kafka_cluster_partition_underminisr{topic="a",partition="2"} 0
      kafka_cluster_Partition_Value{name="UnderReplicated",topic="a",partition="0"} 1
      kafka_cluster_Partition_Value{name="UnderReplicated",topic="a",partition="1"} 0
    expect: |
      kafka_cluster_partition_underminisr{topic="a",partition="1"} 1
      kafka_cluster_partition_underminisr{topic="a"} 0
      global_kafka_cluster_partition_underminisr 1
      kafka_cluster_Partition_Value{name="UnderReplicated",topic="a",partition="0"} 1
      kafka_cluster_Partition_Value{name="UnderReplicated",topic="a"} 0
      global_kafka_cluster_Partition_Value{name="UnderReplicated"} 1
    exactly: true

  - name: what leaders report adds up across brokers, and what replicas repeat does not
    targets:
      one: |
        kafka_cluster_partition_insyncreplicascount{topic="a",partition="0"} 3
        kafka_cluster_partition_insyncreplicascount{topic="a",partition="1"} 0
        kafka_log_log_logendoffset{topic="a",partition="0"} 100
        kafka_log_log_logendoffset{topic="a",partition="1"} 10
      two: |
        kafka_cluster_partition_insyncreplicascount{topic="a",partition="0"} 0
        kafka_cluster_partition_insyncreplicascount{topic="a",partition="1"} 2
        kafka_log_log_logendoffset{topic="a",partition="0"} 99
        kafka_log_log_logendoffset{topic="a",partition="1"} 10
    expect: |
      kafka_cluster_partition_insyncreplicascount{topic="a"} 5
      kafka_cluster_partition_insyncreplicascount_min{topic="a"} 2
      global_kafka_cluster_partition_insyncreplicascount 5
      kafka_log_log_logendoffset{instance="one",topic="a",rollup="true"} 110
      kafka_log_log_logendoffset{instance="two",topic="a",rollup="true"} 109
      kafka_log_log_logendoffset_position{instance="one",topic="a"} 110
      kafka_log_log_logendoffset_position{instance="two",topic="a"} 109
    exactly: true

  - name: a log that is being moved to another disk is not added to the one in use
    input: |
      kafka_log_log_size{topic="a",partition="0"} 100
      kafka_log_log_size{topic="a",partition="0",is_future="true"} 40
    expect: |
      kafka_log_log_size{topic="a"} 100
      kafka_log_log_size{topic="a",is_future="true"} 40

  - name: lags are the worst or the sum, and -1 is neither
    input: |
      kafka_server_fetcherlagmetrics_consumerlag{clientid="t-0",topic="a",partition="0"} 7
      kafka_server_fetcherlagmetrics_consumerlag{clientid="t-1",topic="a",partition="1"} 5
      kafka_server_fetcherlagmetrics_consumerlag{clientid="t-1",topic="a",partition="2"} -1
      kafka_cluster_Partition_Value{name="LastStableOffsetLag",topic="a",partition="0"} 3
      kafka_cluster_Partition_Value{name="LastStableOffsetLag",topic="a",partition="1"} 4
    expect: |
      kafka_server_fetcherlagmetrics_consumerlag{topic="a"} 12
      kafka_server_fetcherlagmetrics_consumerlag_max{topic="a"} 7
      kafka_cluster_Partition_Value{name="LastStableOffsetLag",topic="a"} 4

  - name: a topic that changes leader causes no spike, and a broker's total is not added to its topics
    scrapes:
      - targets:
          one: |
            kafka_server_brokertopicmetrics_bytesinpersec 9000
            kafka_server_brokertopicmetrics_bytesinpersec{topic="a"} 9000
          two: |
            kafka_server_brokertopicmetrics_bytesinpersec 500
            kafka_server_brokertopicmetrics_bytesinpersec{topic="a"} 500
      - targets:
          one: |
            kafka_server_brokertopicmetrics_bytesinpersec 9010
          two: |
            kafka_server_brokertopicmetrics_bytesinpersec 530
            kafka_server_brokertopicmetrics_bytesinpersec{topic="a"} 530
        expect: |
          kafka_server_brokertopicmetrics_bytesinpersec{instance="one"} 9010
          kafka_server_brokertopicmetrics_bytesinpersec{instance="two"} 530
          kafka_server_brokertopicmetrics_bytesinpersec{topic="a",rollup="true"} 30
          global_kafka_server_brokertopicmetrics_bytesinpersec 40
        exactly: true

  - name: idle request types go, but no error and no stage of a main request does
    input: |
      kafka_network_requestmetrics_totaltimems{request="AlterConfigs",quantile="0.99"} 0
      kafka_network_requestmetrics_totaltimems_count_total{request="AlterConfigs"} 0
      kafka_network_requestmetrics_totaltimems{request="JoinGroup",quantile="0.50"} 3
      kafka_network_requestmetrics_totaltimems{request="JoinGroup",quantile="0.99"} 3000
      kafka_network_requestmetrics_totaltimems_count_total{request="JoinGroup"} 4
      kafka_network_requestmetrics_remotetimems{request="Produce",quantile="0.99"} 0
      kafka_network_requestmetrics_errors_total{request="AlterConfigs",error="NOT_CONTROLLER"} 0
      kafka_network_requestmetrics_requests_total{request="Fetch",version="16"} 5
      kafka_network_requestmetrics_requests_total{request="Fetch",version="17"} 6
    expect: |
      kafka_network_requestmetrics_totaltimems{request="JoinGroup",quantile="0.99"} 3000
      kafka_network_requestmetrics_totaltimems_count_total{request="JoinGroup"} 4
      kafka_network_requestmetrics_remotetimems{request="Produce",quantile="0.99"} 0
      kafka_network_requestmetrics_errors_total{request="AlterConfigs",error="NOT_CONTROLLER"} 0
      kafka_network_requestmetrics_requests_total{request="Fetch",rollup="true"} 11
    exactly: true

  - name: threads merge to their listener, also when they are part of the name
    input: |
      kafka_server_socket_server_metrics_listener_in_house_networkprocessor_0_request_total 5
      kafka_server_socket_server_metrics_listener_in_house_networkprocessor_1_request_total 6
      kafka_server_socket_server_metrics_listener_in_house_networkprocessor_0_request_size_max -Inf
      kafka_server_socket_server_metrics_listener_in_house_networkprocessor_1_request_size_max 70
      kafka_server_socketservermetrics_request{listener="A",network_processor="0"} 1
      kafka_server_socketservermetrics_request{listener="A",network_processor="1"} 2
      kafka_network_processor_idle_percent{networkProcessor="0"} 0.9
      kafka_network_processor_idle_percent{networkProcessor="1"} 0.1
    expect: |
      kafka_server_socket_server_metrics_request_total{listener="in_house",rollup="true"} 11
      kafka_server_socket_server_metrics_request_size_max{listener="in_house"} 70
      kafka_server_socketservermetrics_request{listener="A",rollup="true"} 3
      kafka_network_processor_idle_percent 0.1
    exactly: true

  - name: only a throttled client keeps its id
    input: |
      kafka_server_quota_throttle_time{resource="Fetch",clientId="a"} 250
      kafka_server_quota_throttle_time{resource="Fetch",clientId="b"} NaN
      kafka_server_quota_throttle_time{resource="Fetch",clientId="c"} 0
      kafka_server_quota_byte_rate{resource="Fetch",clientId="a"} 100
      kafka_server_quota_byte_rate{resource="Fetch",clientId="b"} 20
    expect: |
      kafka_server_quota_throttle_time{resource="Fetch",clientId="a"} 250
      kafka_server_quota_throttle_time{resource="Fetch"} 0
      kafka_server_quota_byte_rate{resource="Fetch"} 120
    exactly: true

  - name: what the usual alerts read passes through
    input: &alerts |
      kafka_controller_kafkacontroller_activecontrollercount 0
      kafka_controller_kafkacontroller_offlinepartitionscount 2
      kafka_controller_controllerstats_uncleanleaderelectionspersec 1
      kafka_server_replicamanager_underreplicatedpartitions 3
      kafka_server_replicamanager_underminisrpartitioncount 4
      kafka_log_logmanager_offlinelogdirectorycount 1
      kafka_server_kafkarequesthandlerpool_controlplanerequesthandleravgidlepercent 0.2
      kafka_server_KafkaRequestHandlerPool_MeanRate{name="RequestHandlerAvgIdlePercent"} 0.2
    expect: *alerts

  - name: a replica that moves away makes no offset fall under its old name
    scrapes:
      - input: |
          kafka_log_log_logendoffset{topic="a",partition="0"} 1000
          kafka_log_log_logendoffset{topic="a",partition="1"} 5000
      - input: |
          kafka_log_log_logendoffset{topic="a",partition="0"} 1010
          kafka_log_log_logstartoffset{topic="a",partition="0"} 20
        expect: |
          kafka_log_log_logendoffset{topic="a",rollup="true"} 10
          kafka_log_log_logendoffset_position{topic="a"} 1010
          kafka_log_log_logstartoffset_position{topic="a"} 20
        exactly: true

  - name: an exporter with no rules that writes lower case is read like one that does not
    scrapes:
      - targets:
          one: |
            kafka_server_brokertopicmetrics_count{name="BytesInPerSec",topic="a"} 9000
          two: |
            kafka_server_brokertopicmetrics_count{name="BytesInPerSec",topic="a"} 500
      - targets:
          one: |
            kafka_cluster_partition_value{name="UnderMinIsr",topic="a",partition="0"} 1
            kafka_cluster_partition_value{name="UnderMinIsr",topic="a",partition="1"} 0
          two: |
            kafka_server_brokertopicmetrics_count{name="BytesInPerSec",topic="a"} 530
            kafka_network_requestmetrics_99thpercentile{name="TotalTimeMs",request="JoinGroup"} 3000
            kafka_network_requestmetrics_99thpercentile{name="TotalTimeMs",request="AlterConfigs"} 0
            kafka_network_processor_value{name="IdlePercent",networkprocessor="0"} 0.9
            kafka_network_processor_value{name="IdlePercent",networkprocessor="1"} 0.1
        expect: |
          kafka_server_brokertopicmetrics_count{name="BytesInPerSec",topic="a",rollup="true"} 30
          kafka_cluster_partition_value{instance="one",name="UnderMinIsr",topic="a",partition="0"} 1
          kafka_cluster_partition_value{name="UnderMinIsr",topic="a"} 0
          global_kafka_cluster_partition_value{name="UnderMinIsr"} 1
          kafka_network_requestmetrics_99thpercentile{instance="two",name="TotalTimeMs",request="JoinGroup"} 3000
          kafka_network_processor_value{instance="two",name="IdlePercent"} 0.1
        exactly: true

  - name: Bitnami's rules leave the error in the request label, and end a name in the attribute
    input: |
      kafka_network_requestmetrics_errorspersec_count{request="JoinGroup, error=NOT_COORDINATOR"} 0
      kafka_network_requestmetrics_requestspersec_count{request="Fetch, version=17"} 0
      kafka_network_requestmetrics_localtimems_count{request="AlterConfigs"} 0
      kafka_server_brokertopicmetrics_total_bytesinpersec_count 70
      kafka_server_brokertopicmetrics_bytesinpersec_count{topic="a"} 70
      kafka_network_processor_idlepercent_value{network_processor="0"} 0.9
      kafka_network_processor_idlepercent_value{network_processor="1"} 0.1
    expect: |
      kafka_network_requestmetrics_errorspersec_count{request="JoinGroup, error=NOT_COORDINATOR"} 0
      kafka_network_requestmetrics_requestspersec_count{request="Fetch, version=17"} 0
      kafka_server_brokertopicmetrics_total_bytesinpersec_count 70
      global_kafka_server_brokertopicmetrics_total_bytesinpersec_count 70
      kafka_server_brokertopicmetrics_bytesinpersec_count{topic="a",rollup="true"} 70
      kafka_network_processor_idlepercent_value 0.1
    exactly: true

  - name: failures, lags and series with other labels are never taken with the rest of their MBean
    input: &unknown |
      kafka_network_requestmetrics_deprecatedrequests_total{request="Fetch",version="1"} 4
      kafka_network_requestmetrics_totaltimems{api="JoinGroup",quantile="0.5"} 3
      kafka_server_replica_fetcher_metrics_failed_authentication_total{broker_id="2"} 5
      kafka_server_brokertopicmetrics_remotecopylagbytes{topic="a"} 900
    expect: *unknown
    exactly: true

  - name: a throttled Streams client is named without the UUID of its process
    input: |
      kafka_server_fetch_throttle_time{client_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7e-StreamThread-1-consumer"} 30
      kafka_server_fetch_throttle_time{client_id="app-0b5c1f0e-6f0a-4c55-9d57-2f3a4b5c6d7f-StreamThread-1-consumer"} 50
    expect: |
      kafka_server_fetch_throttle_time{client_id="app-StreamThread-1-consumer"} 50
    exactly: true
