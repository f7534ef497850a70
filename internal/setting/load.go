package setting

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Set is loaded settings. The pointer keeps their secrets from being printed
// along with it.
type Set struct{ values *Values }

func (s Set) get() *Values { return s.values }

// Of returns the values of a Set, or of the public type that embeds one. Those of
// the zero Set are all unset.
func Of(s interface{ get() *Values }) Values {
	if s.get() == nil {
		return Values{}
	}
	return *s.get()
}

// An entry is a setting as it was written.
type entry struct{ name, value string }

const envPrefix = "MILLRACE_"

// envName returns the environment variable for a setting.
func envName(name string) string {
	return envPrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name))
}

// Load reads the file at path, if one is named, and then the environment, which
// overrides it. It reports all mistakes together.
func Load(path string, environ []string) (Set, error) {
	var file []entry
	if path != "" {
		var err error
		if file, err = readFile(path); err != nil {
			return Set{}, fmt.Errorf("settings: %w", err)
		}
	}
	var env []entry
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix) && value != "" {
			env = append(env, entry{name, value})
		}
	}

	v := new(Values)
	var errs []error
	var names, variables []string
	for _, k := range keys(v) {
		envNames := make([]string, len(k.Names))
		for i, name := range k.Names {
			envNames[i] = envName(name)
		}
		names, variables = append(names, k.Names...), append(variables, envNames...)
		errs = append(errs, k.apply(path, among(file, k.Names)), k.apply("the environment", among(env, envNames)))
	}
	errs = slices.Concat(unknownKeys(path, file, names), misspelledVariables(env, variables), errs, v.conflicts())
	if err := errors.Join(errs...); err != nil {
		return Set{}, err
	}
	return Set{v}, nil
}

func among(entries []entry, names []string) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.value == "" || !slices.Contains(names, e.name) })
}

// apply parses what one source says of k, under any of its names.
func (k Key) apply(source string, entries []entry) error {
	for _, e := range entries {
		if first := entries[0]; e.value != first.value {
			return fmt.Errorf("settings: %s: %s and %s are one setting, with two values; keep one of them", source, first.name, e.name)
		}
		if err := k.parse(e.value); err != nil {
			return fmt.Errorf("settings: %s: %s has a value that it cannot take; %w", source, e.name, err)
		}
	}
	return nil
}

// conflicts finds the settings that would otherwise be silently ignored.
func (v *Values) conflicts() (errs []error) {
	sasl, tls := strings.HasPrefix(v.Protocol, "sasl"), strings.HasSuffix(v.Protocol, "ssl")
	for _, c := range []struct {
		found bool
		words string
	}{
		{v.Storage == "filesystem" && v.Checkpoints == "", "state.checkpoint-storage is filesystem, but no place is named; set state.checkpoints.dir"},
		{v.Storage == "jobmanager" && v.Checkpoints != "", "state.checkpoint-storage is jobmanager, which keeps checkpoints in state.dir alone; remove it or state.checkpoints.dir"},
		{sasl && (v.Mechanism == "" || v.Username == "" || v.Password == ""), "security.protocol asks for SASL; set sasl.mechanism, and either sasl.jaas.config or sasl.username and sasl.password"},
		{!sasl && v.Mechanism+v.Username+v.Password != "", "sasl settings are given, but would not be used; set security.protocol to SASL_SSL or SASL_PLAINTEXT"},
		{!tls && v.CA+v.Certificate+v.Key != "", "ssl settings are given, but the connection would not be encrypted; set security.protocol to SSL or SASL_SSL"},
		{v.Key != "" && v.Certificate == "", "ssl.key.location is given alone; set ssl.certificate.location too"},
		{v.ServerKey != "" && v.ServerCertificate == "", "server.ssl.key.location is given alone; set server.ssl.certificate.location too"},
		{v.Mutual && v.ServerCA == "", "server.ssl.client.auth is required, but no authority is named; set server.ssl.ca.location"},
	} {
		if c.found {
			errs = append(errs, errors.New("settings: "+c.words))
		}
	}
	return errs
}
