# A site for puma that does a little of what applications do: a template, JSON and a digest.
require "digest"
require "erb"
require "json"

PAGE = ERB.new("<ul><% items.each do |item| %><li><%= ERB::Util.h(item['name']) %></li><% end %></ul>")

run(lambda do |env|
  items = JSON.parse(JSON.generate((1..40).map { |id| { id: id, name: "<#{env["PATH_INFO"]} #{id}>" } }))
  body = PAGE.result(binding)
  [200, { "etag" => Digest::SHA256.hexdigest(body) }, [body]]
end)
