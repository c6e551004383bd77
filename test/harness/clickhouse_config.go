package harness

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"net"
	"strings"
)

// ClickHouseOptions configures a private server. The user default always exists, with every right and no password.
type ClickHouseOptions struct {
	// Version is the release to run. It defaults to that of ClickHouseVariable, and then to ClickHouse26.
	Version string
	Users   []ClickHouseUser
	// QueryLog fills system.query_log; run SYSTEM FLUSH LOGS before reading it.
	QueryLog bool
	// Timezone is the server's zone, UTC by default.
	Timezone string
	// Clusters gives, for each cluster's name, the native address of each shard. An empty address is this server.
	Clusters map[string][]string
	// ConfigXML is added inside the server's <clickhouse> element.
	ConfigXML string
	// Direct leaves out the relay that keeps libchdb alive when a client is killed, and the CPU that it costs.
	Direct bool

	replicatedClusterXML string
}

// ClickHouseUser is a further user.
type ClickHouseUser struct {
	Name, Password string
	// Grants are statements such as "GRANT SELECT, INSERT ON *.*". With none the user has every right.
	Grants []string
}

// wholeServerXML lets SQL create users, and keeps an idle server from using the CPU. It takes the server's folder.
const wholeServerXML = `<access_control_path>%s/access/</access_control_path>
<logger><level>warning</level><console>1</console></logger>
<asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>
<asynchronous_heavy_metrics_update_period_s>600</asynchronous_heavy_metrics_update_period_s>
<memory_worker_period_ms>10000</memory_worker_period_ms>
<cgroups_memory_usage_observer_wait_time>0</cgroups_memory_usage_observer_wait_time>
<disable_internal_dns_cache>1</disable_internal_dns_cache>
<background_common_pool_size>2</background_common_pool_size>
<background_fetches_pool_size>4</background_fetches_pool_size>
<background_move_pool_size>1</background_move_pool_size>
<background_buffer_flush_schedule_pool_size>1</background_buffer_flush_schedule_pool_size>
<background_distributed_schedule_pool_size>1</background_distributed_schedule_pool_size>
<background_message_broker_schedule_pool_size>1</background_message_broker_schedule_pool_size>
<shutdown_wait_unfinished>1</shutdown_wait_unfinished>
<database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
<access_control_improvements>
<on_cluster_queries_require_cluster_grant>true</on_cluster_queries_require_cluster_grant>
<select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
</access_control_improvements>
`

func (c *ClickHouseServer) writeConfig(opts ClickHouseOptions) error {
	var extra strings.Builder
	if opts.QueryLog {
		extra.WriteString("<query_log><database>system</database><table>query_log</table></query_log>\n")
	}

	if c.Version != ClickHouse26 {
		fmt.Fprintf(&extra, wholeServerXML, c.Dir)
	}

	extra.WriteString("<remote_servers>" + opts.replicatedClusterXML)

	for name, shards := range opts.Clusters {
		fmt.Fprintf(&extra, "<%s>", name)

		for _, shard := range shards {
			host, port, err := net.SplitHostPort(cmp.Or(shard, c.TCPAddr))
			if err != nil {
				return fmt.Errorf("cluster %s: %w", name, err)
			}

			fmt.Fprintf(&extra, "<shard><replica><host>%s</host><port>%s</port></replica></shard>", host, port)
		}

		fmt.Fprintf(&extra, "</%s>", name)
	}

	extra.WriteString("</remote_servers>\n" + opts.ConfigXML)
	config := fmt.Sprintf(`<clickhouse>
<path>%[1]s/data/</path>
<user_files_path>/</user_files_path>
<users_config>%[1]s/users.xml</users_config>
<listen_host>%[2]s</listen_host>
<tcp_port>%[3]d</tcp_port>
<http_port>%[4]d</http_port>
<timezone>%[5]s</timezone>
<send_crash_reports><enabled>false</enabled></send_crash_reports>
<background_schedule_pool_size>16</background_schedule_pool_size>
<mlock_executable>false</mlock_executable>
%[6]s
</clickhouse>
`, c.Dir, loopback, c.tcpPort, c.httpPort, opts.Timezone, &extra)

	return errors.Join(c.write("config.xml", config), c.write("users.xml", usersXML(opts.Users)))
}

func usersXML(users []ClickHouseUser) string {
	var b strings.Builder
	b.WriteString("<clickhouse><profiles><default/></profiles><quotas><default/></quotas><users>\n")

	for _, user := range append([]ClickHouseUser{{Name: "default"}}, users...) {
		fmt.Fprintf(&b, "<%s><password>%s</password><profile>default</profile><quota>default</quota>",
			user.Name, html.EscapeString(user.Password))

		if len(user.Grants) == 0 {
			b.WriteString("<access_management>1</access_management>")
		} else {
			b.WriteString("<grants>")

			for _, grant := range user.Grants {
				fmt.Fprintf(&b, "<query>%s</query>", html.EscapeString(grant))
			}

			b.WriteString("</grants>")
		}

		fmt.Fprintf(&b, "</%s>\n", user.Name)
	}

	return b.String() + "</users></clickhouse>\n"
}
