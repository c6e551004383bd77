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
	Users []ClickHouseUser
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
}

// ClickHouseUser is a further user.
type ClickHouseUser struct {
	Name, Password string
	// Grants are statements such as "GRANT SELECT, INSERT ON *.*". With none the user has every right.
	Grants []string
}

func (c *ClickHouseServer) writeConfig(opts ClickHouseOptions) error {
	var extra strings.Builder
	if opts.QueryLog {
		extra.WriteString("<query_log><database>system</database><table>query_log</table></query_log>\n")
	}

	extra.WriteString("<remote_servers>")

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

		if len(user.Grants) > 0 {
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
