package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/pkg/schema"
)

// totals are by country.
type totals map[string]total

type total struct{ orders, ids, cents, coupons int64 }

func (t totals) add(country string, id, cents int64, hasCoupon bool) {
	sum := t[country]
	sum.orders++
	sum.ids += id
	sum.cents += cents

	if hasCoupon {
		sum.coupons++
	}

	t[country] = sum
}

func (t totals) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "country\torders\trevenue\twith coupon\t")

	for _, country := range slices.Sorted(maps.Keys(t)) {
		sum := t[country]
		revenue := fmt.Sprintf("%s.%02d", display.Count(sum.cents/100), sum.cents%100)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t\n", country, display.Count(sum.orders), revenue, display.Count(sum.coupons))
	}

	_ = table.Flush()
}

// checkTotals reads the destinations back, and fails unless they add up to what was sent.
func checkTotals(ctx context.Context, out io.Writer, sent totals, folder string, table *clickHouseTable) error {
	stored, files, err := readFiles(folder)
	if err != nil {
		return fmt.Errorf("read the Parquet files back: %w", err)
	}

	fmt.Fprintf(out, "\nRead back from %s:\n\n", display.Plural(files, "Parquet file"))
	stored.print(out)

	if !maps.Equal(stored, sent) {
		return fmt.Errorf("the files add up to %v, but the orders sent to %v", stored, sent)
	}

	fmt.Fprintf(out, "\nThat is exactly what the %s good orders add up to. The malformed one became a dead letter.\n",
		display.Count(orderCount))

	if err := checkIceberg(out, sent, icebergBeside(folder)); err != nil {
		return err
	}

	if table != nil {
		if stored, err = table.totals(ctx); err != nil {
			return fmt.Errorf("read the table back: %w", err)
		}

		if !maps.Equal(stored, sent) {
			return fmt.Errorf("the table adds up to %v, but the orders sent to %v", stored, sent)
		}

		query := "SELECT country, sum(qty * price) FROM " + table.sqlName() + " GROUP BY country"
		fmt.Fprintf(out, "ClickHouse gives the same totals. To look for yourself: %s\n", query)
	}

	fmt.Fprintf(out, "\nNext:\n  sinkd files ls '%s'\n  sinkd init TOPIC --brokers HOST:9092\n", strings.ReplaceAll(folder, "'", `'\''`))

	return nil
}

func checkIceberg(out io.Writer, sent totals, location string) error {
	stored, _, err := readFiles(location)
	if err != nil {
		return fmt.Errorf("read the Iceberg table's files back: %w", err)
	}

	if !maps.Equal(stored, sent) {
		return fmt.Errorf("the Iceberg table's files add up to %v, but the orders sent to %v", stored, sent)
	}

	fmt.Fprintf(out, "The Iceberg table's files give the same totals. To query it:\n")
	fmt.Fprintf(out, "  ClickHouse  SELECT country, sum(qty * price) FROM icebergLocal(%s) GROUP BY country\n", schema.QuoteText(location))
	fmt.Fprintf(out, "  pyiceberg   StaticTable.from_metadata(%q).scan().to_arrow()\n", location)

	return nil
}

// storedOrder is the part of a row that the totals need.
type storedOrder struct {
	ID      int64  `parquet:"id"`
	Country string `parquet:"country"`
	Qty     int32  `parquet:"qty"`
	Price   int64  `parquet:"price,decimal(4:18)"`
	Coupon  string `parquet:"coupon,optional"`
}

// readFiles uses parquet-go's reader, which shares no code with sinkd's own.
func readFiles(folder string) (stored totals, files int, err error) {
	days, err := os.ReadDir(folder)
	if err != nil {
		return nil, 0, err
	}

	stored = totals{}
	for _, day := range days {
		entries, err := os.ReadDir(filepath.Join(folder, day.Name()))
		if err != nil {
			return nil, 0, err
		}

		for _, entry := range entries {
			if filepath.Ext(entry.Name()) != ".parquet" {
				continue
			}

			orders, err := parquet.ReadFile[storedOrder](filepath.Join(folder, day.Name(), entry.Name()))
			if err != nil {
				return nil, 0, err
			}

			for _, order := range orders {
				cents := int64(order.Qty) * order.Price / 100 // the price has four decimals
				stored.add(order.Country, order.ID, cents, order.Coupon != "")
			}

			files++
		}
	}

	return stored, files, nil
}
