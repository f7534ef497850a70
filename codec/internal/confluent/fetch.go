package confluent

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// A schemaID is a schema's number or GUID, after the byte that says which it is.
type schemaID [guidSize]byte

const (
	numberMagic, numberSize = 0, 1 + 4
	guidMagic, guidSize     = 1, 1 + 16
)

// idSize returns the size of the id that starts a header, or 0 if none does.
func idSize(header string) int {
	switch {
	case len(header) >= numberSize && header[0] == numberMagic:
		return numberSize
	case len(header) >= guidSize && header[0] == guidMagic:
		return guidSize
	}
	return 0
}

func (id schemaID) number() int { return int(binary.BigEndian.Uint32(id[1:])) }

func (id schemaID) String() string {
	if id[0] == numberMagic {
		return strconv.Itoa(id.number())
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[1:5], id[5:7], id[7:9], id[9:11], id[11:])
}

// ContextOf returns the start of a subject that names its context, such as
// ":.prod:", or "" if it names none.
func ContextOf(subject string) string {
	if rest, ok := strings.CutPrefix(subject, ":."); ok {
		if name, _, ok := strings.Cut(rest, ":"); ok {
			return ":." + name + ":"
		}
	}
	return ""
}

// qualify puts references that name no context in that of the schema that has them.
func qualify(references []sr.SchemaReference, prefix string) {
	for i, ref := range references {
		if ContextOf(ref.Subject) == "" {
			references[i].Subject = prefix + ref.Subject
		}
	}
}

// schema returns the schema that a record names. If the registry has none, either
// the record or the choice of registry is wrong, and only the user can say which.
func (c *Client) schema(key schemaKey, kind sr.SchemaType) (sr.Schema, error) {
	schema, err := ask(c, fmt.Sprintf("fetching schema %v", key.id), func(ctx context.Context, api *sr.Client) (sr.Schema, error) {
		if kind == sr.TypeProtobuf {
			ctx = sr.WithParams(ctx, sr.Format("serialized"))
		}
		fetch := byNumber
		if key.id[0] == guidMagic {
			fetch = byGUID
		}
		schema, err := fetch(ctx, api, key)
		return schema, orNoSchema(err, schema.Schema != "")
	})
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.ErrorCode == noSuchSchema {
		err = fmt.Errorf("the record names schema %v, which the registry %s does not have; check that its producer uses the same registry, "+
			"and that the codec's Subject names the producer's context", key.id, c.address)
		if !c.config.UnknownIDsAreBadRecords {
			err = &failure{err.Error() + ", or set registry.Config.UnknownIDsAreBadRecords to leave such records to the failure policy", answer}
		}
	}
	return schema, err
}

// byNumber looks in the subject's context. Given a subject that names none, a
// registry looks in each context that has the subject, the default one first.
func byNumber(ctx context.Context, api *sr.Client, key schemaKey) (sr.Schema, error) {
	prefix := ContextOf(key.subject)
	scoped := sr.WithParams(ctx, sr.Subject(cmp.Or(prefix, key.subject)))
	schema, err := api.SchemaByID(scoped, key.id.number())
	if prefix == "" && key.subject != "" && isAbsentOrForbidden(err) {
		// The producer's subject is not named after the topic.
		return api.SchemaByID(ctx, key.id.number())
	}
	if err == nil && prefix == "" && key.subject != "" && len(schema.References) > 0 {
		var uses []sr.SubjectVersion
		if uses, err = api.SchemaVersionsByID(sr.WithParams(scoped, sr.ShowDeleted), key.id.number()); len(uses) > 0 {
			prefix = ContextOf(uses[0].Subject)
		} else if isAbsentOrForbidden(err) {
			err = nil // a registry without that request has no contexts either
		}
	}
	qualify(schema.References, prefix)
	return schema, err
}

func isAbsentOrForbidden(err error) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && (answer.StatusCode == http.StatusNotFound || answer.StatusCode == http.StatusForbidden)
}

// byGUID needs a context only for the schema's references.
func byGUID(ctx context.Context, api *sr.Client, key schemaKey) (sr.Schema, error) {
	found, err := api.SchemaByGUID(ctx, key.id.String())
	if err != nil || len(found.References) == 0 {
		return found.Schema, err
	}
	prefix := ContextOf(key.subject)
	if prefix == "" {
		var ids []sr.ContextID
		ids, err = api.SchemaIDsByGUID(ctx, key.id.String())
		if len(ids) > 0 && !slices.ContainsFunc(ids, func(id sr.ContextID) bool { return id.Context == "." }) {
			prefix = ":" + ids[0].Context + ":"
		}
	}
	qualify(found.References, prefix)
	return found.Schema, err
}

// encryption returns the rule by which a schema's producers encrypt fields, if any.
// Such records parse, and would give ciphertext for the values.
func encryption(schema sr.Schema) (rule string, ok bool) {
	if schema.SchemaRuleSet != nil {
		for _, rule := range schema.SchemaRuleSet.DomainRules {
			if strings.HasPrefix(rule.Type, "ENCRYPT") && !rule.Disabled {
				return rule.Name, true
			}
		}
	}
	return "", false
}
