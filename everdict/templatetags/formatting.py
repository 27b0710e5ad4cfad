from django import template

from everdict.core import formatting
from everdict.masking import MASKER

register = template.Library()

register.filter("compact", formatting.format_compact)
register.filter("count", formatting.format_count)
register.filter("duration", formatting.format_duration)
register.filter("identifier", formatting.format_identifier)
register.filter("items", lambda mapping: mapping.items())  # `mapping.items` would read a key of that name
register.filter("masked", lambda name: MASKER.mask_name(name))  # `register.filter` cannot annotate a bound method
register.filter("percent", formatting.format_percent)
register.filter("quantity", formatting.format_quantity)
register.filter("tag_filter", lambda key, value: f"{key}:{value}")
register.filter("timestamp", formatting.format_timestamp)
register.filter("usd", formatting.format_usd)
register.simple_tag(formatting.format_delta)
register.simple_tag(formatting.format_interval)
register.simple_tag(formatting.format_metric_value)
