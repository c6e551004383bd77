package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	"github.com/sinkd/sinkd/internal/config"
)

// Apicurio numbers a schema twice, and its copy of Confluent's API knows only one of the numbers. Its own API knows both.
const globalIDs, contentIDs = "globalIds", "contentIds"

// apicurioAPI says where Apicurio's own API is, and which ids it is asked for.
type apicurioAPI struct {
	address string
	version string
	// certain is set if the configuration shows that the registry is Apicurio.
	certain bool
	// short and long are the numberings of the ids that come before a message. With "", Confluent's API is asked.
	short, long string
}

var apicurioAddress = regexp.MustCompile(`^(.*)/apis/(registry|ccompat)/(v\d+)$`)

func newApicurioAPI(address string, ids config.ApicurioID) apicurioAPI {
	// Apicurio 3 still serves version 2 of the API.
	api := apicurioAPI{version: "v2", long: globalIDs}

	root := address

	if parts := apicurioAddress.FindStringSubmatch(address); parts != nil {
		root, api.certain = parts[1], true
		if parts[2] == "registry" {
			api.version, api.short = parts[3], contentIDs
		}
	}

	switch ids {
	case config.ApicurioIDGlobal:
		api.short, api.long, api.certain = globalIDs, globalIDs, true
	case config.ApicurioIDContent:
		api.short, api.long, api.certain = contentIDs, contentIDs, true
	case config.ApicurioIDAuto:
	}

	api.address = root + "/apis/registry/" + api.version

	return api
}

// numbering returns globalIDs or contentIDs, or "" for an id that is Confluent's.
func (a apicurioAPI) numbering(kind IDKind) string {
	switch kind {
	case ShortID:
		return a.short
	case LongID:
		return a.long
	case GlobalID:
		return globalIDs
	case ContentID:
		return contentIDs
	default:
		return ""
	}
}

type artifactReference struct {
	Name     string `json:"name"`
	Group    string `json:"groupId"`
	Artifact string `json:"artifactId"`
	Version  string `json:"version"`
}

func (c *Client) apicurioByID(ctx context.Context, numbering string, id ID) (*entry, error) {
	path := fmt.Sprintf("/ids/%s/%s", numbering, id)
	return c.artifact(ctx, path, path+"/references")
}

// artifact reads a schema, which comes as its bare text, and then its references.
func (c *Client) artifact(ctx context.Context, contentPath, referencesPath string) (*entry, error) {
	text, err := c.get(ctx, c.apicurio.address, contentPath)
	if err != nil {
		return nil, err
	}

	found := &entry{kind: typeOf(text), text: string(text)}
	if found.kind == "" {
		return nil, c.outage(false, "its answer to GET %s is not a schema; %s", contentPath, checkURL)
	}

	body, err := c.get(ctx, c.apicurio.address, referencesPath)
	if refused := refusalIn(err); refused != nil && refused.status == http.StatusNotFound && !refused.byApicurio {
		return found, nil // early releases have no references
	}

	if err != nil {
		return nil, err
	}

	var references []artifactReference
	if json.Unmarshal(body, &references) != nil {
		return nil, c.outage(false, "its answer to GET %s is not a list of references; %s", referencesPath, checkURL)
	}

	for _, reference := range references {
		found.references = append(found.references, c.apicurioLink(reference))
	}

	return found, nil
}

// typeOf tells a schema's language from its text. It returns "" for what is no schema, such as a proxy's page.
func typeOf(text []byte) Type {
	text = bytes.TrimSpace(text)

	switch {
	case len(text) == 0 || text[0] == '<':
		return ""
	case !json.Valid(text):
		return Protobuf
	case bytes.Contains(text, []byte(`"$schema"`)):
		return JSON
	default:
		return Avro
	}
}

func (c *Client) apicurioLink(reference artifactReference) link {
	group := cmp.Or(reference.Group, "default")
	path := fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s",
		url.PathEscape(group), url.PathEscape(reference.Artifact), url.PathEscape(reference.Version))

	contentPath := path
	if c.apicurio.version != "v2" {
		contentPath += "/content"
	}

	return link{
		name:   reference.Name,
		target: fmt.Sprintf("version %s of artifact %q in group %q", reference.Version, reference.Artifact, group),
		path:   path,
		load:   func(ctx context.Context) (*entry, error) { return c.artifact(ctx, contentPath, path+"/references") },
	}
}
