/* Decides on a host name, and finds the names that an address stands for. */
#pragma once

#include "decide/require.h"

#define HOST_CLASSES (CLASS_BIT(CF_NET_CONNECT) | CLASS_BIT(CF_NET_HTTP))

/* A verdict that is neither 0 nor an errno: the broker has no part in this. */
#define NOT_STEERED 1

/* Whether the sandbox holds a host name, or once did. */
static __always_inline bool has_host_rules(const struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = sandbox_of(tag);

	return sandbox && READ_ONCE(sandbox->summary.classes) >> CF_HOST_CLASSES & HOST_CLASSES;
}

/* After a decision on an address: whether it was waived, and a name for it could be learned. */
static __always_inline bool is_learning_names(const struct cf_tag *tag)
{
	const struct cf_class_terms *terms =
		terms_of(tag, entry_at(&cf_bindings, tag->query.binding));
	const struct cf_ceiling *ceiling = terms ? entry_at(&cf_ceilings, terms->ceiling) : NULL;

	return tag->query.waived && ceiling &&
	       READ_ONCE(ceiling->summary.classes) >> CF_HOST_CLASSES & CLASS_BIT(CF_NET_CONNECT);
}

/* For a query to the name server that is the object. A sandbox that holds the server's address goes
 * on reaching it, except by UDP once it holds a name too.
 */
static __always_inline bool lacks_name_server(struct cf_tag *tag, bool by_udp)
{
	if (by_udp && has_host_rules(tag))
		return true;
	set_subject(tag, tag->handle);
	return decide(tag, CF_NET_CONNECT) == CF_NO_CAPABILITY || is_learning_names(tag);
}

/* No address has this `ipv6`, so the cache of endpoints can hold names too. */
#define IS_HOST 2

static __always_inline void set_host(struct cf_tag *tag, const struct cf_host_keys *host,
				     __u32 port)
{
	struct cf_endpoint *endpoint = &tag->query.object.endpoint;

	tag->query.object.kind = CF_OBJECT_HOST;
	endpoint->address[0] = host->keys[0];
	endpoint->address[1] = 0;
	endpoint->ipv6 = IS_HOST;
	endpoint->port = port;
	tag->query.place.host = *host;
}

static __always_inline void set_peer(struct cf_tag *tag, const struct cf_endpoint *peer)
{
	tag->query.object.kind = CF_OBJECT_ENDPOINT;
	tag->query.object.endpoint = *peer;
}

/* A rule of net:http is enough to reach its host, where the broker judges each request. If neither
 * class allows the name, the query is left with the one that came closer.
 */
__noinline enum cf_reason decide_host(struct cf_tag *tag)
{
	struct cf_query *query;
	enum cf_reason by_rule;
	__u64 capability;

	if (!tag)
		return CF_LIMIT;
	query = &tag->query;
	note_use_of_class(tag, CF_NET_CONNECT);
	if (cache_lookup_endpoint(tag, CF_NET_CONNECT))
		return CF_ALLOWED;
	note_use_of_class(tag, CF_NET_HTTP);
	if (cache_lookup_endpoint(tag, CF_NET_HTTP))
		return CF_ALLOWED;
	set_subject(tag, tag->handle);
	by_rule = decide(tag, CF_NET_HTTP); /* First, or a learning sandbox would learn the host. */
	capability = query->capability;
	if (by_rule != CF_ALLOWED && decide(tag, CF_NET_CONNECT) < by_rule) {
		query->cls = CF_NET_HTTP;
		query->reason = by_rule;
		query->capability = capability;
	}
	if (query->reason != CF_ALLOWED)
		return query->reason;
	note_use_of_class(tag, query->cls == CF_NET_HTTP ? CF_NET_HTTP : CF_NET_CONNECT);
	cache_store_endpoint(tag);
	return CF_ALLOWED;
}

static __always_inline int require_host(struct cf_tag *tag)
{
	return decide_host(tag) == CF_ALLOWED ? 0 : deny(tag, cf_errno_for(tag->query.reason));
}

/* The state of a search through the names of an address. */
struct name_search {
	struct cf_address_key key;
	__u32 port;
	__u32 closest;	       /* The index of the name that has passed the most checks. */
	enum cf_reason reason; /* What that name got. */
};

/* Makes the name at the search's key the object, and returns its entry. */
static __always_inline const struct cf_host_name *set_listed_host(struct cf_tag *tag,
								  const struct name_search *search)
{
	const struct cf_address_key key = search->key; /* Linux 6.1 wants it on our own stack. */
	const struct cf_host_name *name = bpf_map_lookup_elem(&cf_host_names, &key);

	if (name)
		set_host(tag, &name->host, search->port);
	return name;
}

static __always_inline void set_searched_peer(struct cf_tag *tag, const struct name_search *search)
{
	struct cf_endpoint *endpoint = &tag->query.object.endpoint;

	tag->query.object.kind = CF_OBJECT_ENDPOINT;
	endpoint->address[0] = search->key.address[0];
	endpoint->address[1] = search->key.address[1];
	endpoint->ipv6 = search->key.ipv6;
	endpoint->port = search->port;
}

/* Returns true if the search is over: the name is allowed, or there is none. It is global, so that
 * the verifier goes through it once, and not for each name.
 */
__noinline int try_name(struct cf_tag *tag, struct name_search *search, __u32 only_for_secrets)
{
	const struct cf_host_name *name = tag && search ? set_listed_host(tag, search) : NULL;
	enum cf_reason reason;

	if (!name)
		return true;
	if (only_for_secrets &&
	    (search->port < name->first_secret_port || search->port > name->last_secret_port))
		return false;
	reason = decide_host(tag);
	if (reason > search->reason) {
		search->reason = reason;
		search->closest = search->key.index;
	}
	return reason == CF_ALLOWED;
}

/* For the TCP peer in the query. Returns 0 if one of its names is allowed, and that name is then
 * the object. Returns an errno if a name is what should be denied, and otherwise NOT_STEERED.
 */
__noinline int judge_by_names(struct cf_tag *tag)
{
	const struct cf_sandbox *top = tag ? top_of(tag) : NULL;
	const struct cf_host_name *first;
	struct name_search search = {};
	enum cf_reason by_address;
	bool holds_address;

	if (!tag || !top)
		return NOT_STEERED;
	search.key.family = top->id;
	search.key.address[0] = tag->query.object.endpoint.address[0];
	search.key.address[1] = tag->query.object.endpoint.address[1];
	search.key.ipv6 = tag->query.object.endpoint.ipv6;
	search.port = tag->query.object.endpoint.port;
	first = bpf_map_lookup_elem(&cf_host_names, &search.key);
	if (first && first->made_up) {
		set_host(tag, &first->host, search.port);
		return require_host(tag);
	}
	if (!first) {
		search.key.family = 0;
		if (!bpf_map_lookup_elem(&cf_host_names, &search.key))
			return NOT_STEERED;
	}
	set_subject(tag, tag->handle);
	by_address = is_own_loopback(tag) ? CF_ALLOWED : decide(tag, CF_NET_CONNECT);
	holds_address = by_address == CF_ALLOWED &&
			(cf_is_local(&tag->query.object.endpoint) || !is_learning_names(tag));
	for (__u32 index = 0; index < CF_NAMES_OF_ADDRESS; index++) {
		search.key.index = index;
		if (try_name(tag, &search, holds_address))
			break;
	}
	if (search.reason == CF_ALLOWED)
		return 0;
	search.key.index = search.closest;
	if (by_address != CF_ALLOWED && search.reason > by_address && set_listed_host(tag, &search))
		return require_host(tag);
	set_searched_peer(tag, &search);
	return NOT_STEERED;
}
